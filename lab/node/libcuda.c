/* libcuda.so.1: the driver API calls that launch one kernel, over an interpreter for a few PTX instructions, and
   those that an all-reduce needs around it. The prototypes and error codes are those of cuda.h 13.0. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>
#include <wchar.h>

enum { OK = 0, INVALID_VALUE = 1, NOT_INITIALIZED = 3, NO_DEVICE = 100, INVALID_DEVICE = 101, INVALID_CONTEXT = 201,
       INVALID_PTX = 218, NO_JIT = 221, INVALID_HANDLE = 400, NOT_FOUND = 500, ILLEGAL_ADDRESS = 700, NOT_READY = 802,
       MISMATCH = 803, UNKNOWN = 999 };
/* Above 32 bits, so that a caller who truncates device pointers is caught. */
#define DEVICE_BASE 0x7f0000000000ULL

static int minors[128], device_count, *current, launch_status, branch;
static unsigned char *memory;
static size_t memory_size;
static struct { char name[64]; uint64_t value; } symbols[64];

static int has_fault(const char *name, int minor) {
    char path[128];
    int gpu = -1;
    snprintf(path, sizeof path, "/opt/lab/faults/%s", name);
    FILE *file = fopen(path, "r");
    if (file && fscanf(file, "%d", &gpu) != 1) gpu = -1;
    if (file) fclose(file);
    return gpu == minor;
}

int cuInit(unsigned flags) {
    char loaded[64], own[PATH_MAX], uuid[64];
    Dl_info info;
    FILE *file = fopen("/sys/module/nvidia/version", "r");
    if (flags) return INVALID_VALUE;
    if (!file || fscanf(file, "%63s", loaded) != 1) return NO_DEVICE;
    branch = atoi(loaded);
    if (!dladdr((void *)cuInit, &info) || !realpath(info.dli_fname, own)) return UNKNOWN;
    if (strcmp(strstr(own, ".so.") + 4, loaded)) return MISMATCH;
    if (access("/sys/module/nvidia_uvm", F_OK) && system("/usr/sbin/modprobe nvidia_uvm")) return UNKNOWN;
    mknod("/dev/nvidia-uvm", S_IFCHR | 0666, makedev(1, 3));
    if (!access("/sys/module/nvidia/lab/untrained", F_OK)) return NOT_READY;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    file = fopen("/sys/module/nvidia/lab/uuids", "r");
    for (int minor; fscanf(file, "%63s %d", uuid, &minor) == 2;)
        if (!has_fault("lost-gpu", minor) && (!visible || strstr(visible, uuid))) minors[device_count++] = minor;
    return device_count ? OK : NO_DEVICE;
}

int cuDeviceGet(int *device, int ordinal) {
    if (!device_count) return NOT_INITIALIZED;
    *device = ordinal;
    return ordinal >= 0 && ordinal < device_count ? OK : INVALID_DEVICE;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    char path[32];
    if (device < 0 || device >= device_count) return INVALID_DEVICE;
    snprintf(path, sizeof path, "/dev/nvidia%d", minors[device]);
    *context = &minors[device];
    return open(path, O_RDWR) < 0 || open("/dev/nvidia-uvm", O_RDWR) < 0 ? UNKNOWN : OK;
}

int cuCtxSetCurrent(void *context) {
    if ((int *)context < minors || (int *)context >= minors + device_count) return INVALID_CONTEXT;
    current = context;
    return OK;
}

int cuDeviceGetCount(int *count) {
    *count = device_count;
    return device_count ? OK : NOT_INITIALIZED;
}

/* A large buffer keeps one word for each MiB, so that eight nodes can have gigabytes on eight GPUs each. */
#define GRAIN (1 << 20)
#define COARSE_BASE 0x7e0000000000ULL
#define COARSE_SPAN (1ULL << 34)
static struct { uint32_t *words; size_t size; int minor; } coarse[64];
static unsigned coarse_count;

static int allocate_coarse(uint64_t *pointer, size_t size) {
    if (size % GRAIN || size > COARSE_SPAN || coarse_count == 64) return INVALID_VALUE;
    coarse[coarse_count].words = calloc(size / GRAIN, 4);
    coarse[coarse_count].size = size;
    coarse[coarse_count].minor = *current;
    *pointer = COARSE_BASE + COARSE_SPAN * coarse_count++;
    return OK;
}

/* The lab's libnccl uses the three functions whose names begin with lab. This gives NULL unless it is that GPU's. */
uint32_t *lab_words(uint64_t pointer, size_t size, int minor) {
    uint64_t index = (pointer - COARSE_BASE) / COARSE_SPAN, offset = (pointer - COARSE_BASE) % COARSE_SPAN;
    if (pointer < COARSE_BASE || index >= coarse_count || coarse[index].minor != minor) return NULL;
    return offset % GRAIN || size % GRAIN || offset + size > coarse[index].size ? NULL : coarse[index].words + offset / GRAIN;
}

int lab_current_gpu(void) { return current ? *current : -1; }

int cuMemsetD32_v2(uint64_t pointer, unsigned value, size_t count) {
    if (!current) return INVALID_CONTEXT;
    uint32_t *words = lab_words(pointer, 4 * count, *current);
    for (size_t index = 0; words && index < 4 * count / GRAIN; index++) words[index] = value;
    return words ? OK : INVALID_VALUE;
}

/* A stream has a clock of its own, so that a busy machine does not make a GPU look slow. */
struct moment { int minor, is_set; double milliseconds; };

static int create_moment(struct moment **handle) {
    if (!current) return INVALID_CONTEXT;
    (*handle = calloc(1, sizeof **handle))->minor = *current;
    return OK;
}

int cuStreamCreate(struct moment **stream, unsigned flags) { return flags > 1 ? INVALID_VALUE : create_moment(stream); }
int cuEventCreate(struct moment **event, unsigned flags) { return flags ? INVALID_VALUE : create_moment(event); }
int cuStreamSynchronize(struct moment *stream) { return stream ? OK : INVALID_HANDLE; }

int lab_work(struct moment *stream, int minor, double milliseconds) {
    if (!stream || stream->minor != minor) return INVALID_HANDLE;
    stream->milliseconds += milliseconds;
    return OK;
}

int cuEventRecord(struct moment *event, struct moment *stream) {
    if (!stream || event->minor != stream->minor) return INVALID_HANDLE;
    event->milliseconds = stream->milliseconds;
    event->is_set = 1;
    return OK;
}

int cuEventElapsedTime(float *milliseconds, struct moment *start, struct moment *end) {
    *milliseconds = end->milliseconds - start->milliseconds;
    return start->is_set && end->is_set && start->minor == end->minor ? OK : INVALID_HANDLE;
}

int cuModuleLoadData(void **module, const char *image) {
    if (!current) return INVALID_CONTEXT;
    if (!dlopen("libnvidia-ptxjitcompiler.so.1", RTLD_NOW)) return NO_JIT;
    if (!strstr(image, ".version") || !strstr(image, ".target") || !strstr(image, ".address_size 64")) return INVALID_PTX;
    *module = strdup(image);
    return OK;
}

int cuModuleGetFunction(void **function, void *module, const char *name) {
    char entry[128];
    snprintf(entry, sizeof entry, ".visible .entry %s(", name);
    return (*function = strstr(module, entry)) ? OK : NOT_FOUND;
}

int cuMemAlloc_v2(uint64_t *pointer, size_t size) {
    if (!current) return INVALID_CONTEXT;
    if (size >= GRAIN) return allocate_coarse(pointer, size);
    memory = calloc(1, memory_size = size);
    *pointer = DEVICE_BASE;
    return OK;
}

static uint64_t *symbol(const char *name) {
    int index = 0;
    while (symbols[index].name[0] && strcmp(symbols[index].name, name)) index++;
    strcpy(symbols[index].name, name);
    return &symbols[index].value;
}

static uint64_t operand(const char *text) { return text[0] <= '9' && text[0] >= '0' ? strtoull(text, NULL, 0) : *symbol(text); }

static int run_thread(const char *body) {
    for (const char *at = body, *end; (end = strchr(at, ';')); at = end + 1) {
        char line[256] = "", op[64] = "", d[64] = "", a[64] = "", b[64] = "", c[64] = "";
        for (int i = 0; at + i < end && i < 255; i++) line[i] = strchr(",[]", at[i]) ? ' ' : at[i];
        sscanf(line, "%63s %63s %63s %63s %63s", op, d, a, b, c);
        if (!strcmp(op, ".reg")) continue;
        if (!strcmp(op, "ret")) return OK;
        if (!strncmp(op, "ld.param.", 9) || !strcmp(op, "mov.u32") || !strcmp(op, "cvta.to.global.u64")) *symbol(d) = operand(a);
        else if (!strcmp(op, "mad.lo.u32")) *symbol(d) = (uint32_t)(operand(a) * operand(b) + operand(c));
        else if (!strcmp(op, "mul.wide.u32")) *symbol(d) = operand(a) * operand(b);
        else if (!strcmp(op, "add.u64")) *symbol(d) = operand(a) + operand(b);
        else if (!strcmp(op, "st.global.u32")) {
            uint64_t offset = operand(d) - DEVICE_BASE;
            if (offset >= memory_size || offset % 4) return ILLEGAL_ADDRESS;
            *(uint32_t *)(memory + offset) = operand(a);
        } else return INVALID_PTX;
    }
    return INVALID_PTX;
}

int cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
                   unsigned block_z, unsigned shared, void *stream, void **arguments, void **extra) {
    if (!current) return INVALID_CONTEXT;
    if (grid_y * grid_z * block_y * block_z != 1 || block_x > 1024 || shared || stream || extra) return INVALID_VALUE;
    const char *body = strchr(function, '{') + 1;
    for (const char *at = function; (at = strstr(at + 1, ".param .u")) && at < body; arguments++) {
        char name[64];
        int bits;
        if (sscanf(at, ".param .u%d %63[a-z_]", &bits, name) != 2) return INVALID_PTX;
        *symbol(name) = bits == 64 ? *(uint64_t *)*arguments : *(uint32_t *)*arguments;
    }
    *symbol("%ntid.x") = block_x;
    for (unsigned thread = 0; thread < grid_x * block_x && !launch_status; thread++) {
        *symbol("%ctaid.x") = thread / block_x;
        *symbol("%tid.x") = thread % block_x;
        launch_status = run_thread(body);
    }
    if (has_fault("cuda-wrong", *current) || has_fault("bad-branch", branch)) memory[memory_size / 2] ^= 1;
    return OK;
}

int cuCtxSynchronize(void) {
    while (has_fault("cuda-hang", *current)) sleep(1);
    return launch_status;
}

int cuMemcpyDtoH_v2(void *host, uint64_t device, size_t size) {
    uint32_t *words = current ? lab_words(device, size, *current) : NULL;
    for (size_t index = 0; words && index < size / GRAIN; index++) wmemset((wchar_t *)host + index * GRAIN / 4, words[index], GRAIN / 4);
    if (words) return OK;
    if (device != DEVICE_BASE || size > memory_size) return INVALID_VALUE;
    memcpy(host, memory, size);
    return OK;
}

int cuMemFree_v2(uint64_t device) { return device == DEVICE_BASE ? OK : INVALID_VALUE; }
int cuModuleUnload(void *module) { free(module); return OK; }
int cuDevicePrimaryCtxRelease_v2(int device) { current = NULL; return device < device_count ? OK : INVALID_DEVICE; }
