/* libnccl.so.2: an all-reduce over the GPUs of the lab's libcuda, and over TCP between nodes.

   The prototypes, codes and rules are those of src/nccl.h.in, src/init.cc and src/bootstrap.cc in NVIDIA/nccl 5067397c:
   the ID holds the address on which its maker listens, a rank gets the GPU whose context is current, and one thread
   with several GPUs must group its calls. The speeds are near the floors that Azure and Google publish for H100s. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <ifaddrs.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

enum { SUCCESS = 0, CUDA_ERROR = 1, SYSTEM_ERROR = 2, INVALID_ARGUMENT = 4, INVALID_USAGE = 5, REMOTE_ERROR = 6 };
enum { UINT32 = 3, SUM = 0, MOST = 64, GRAIN = 1 << 20 };
#define WITHIN_A_NODE 470.0
#define BETWEEN_NODES 380.0

typedef struct { char internal[128]; } ncclUniqueId;
struct handle { uint64_t magic; struct sockaddr_in address; };
struct comm { int rank, gpu; };
struct hello { uint64_t magic, ranks; int size; };
struct call { const void *sent; void *received; size_t count; struct comm *comm; void *stream; };

static struct handle handle;
static struct comm comms[MOST];
static struct call calls[MOST];
static int comm_count, call_count, size, depth, is_connected, listener = -1, peers[MOST], peer_count;
static const char *last_error = "";

static int fail(int code, const char *why) { last_error = why; return code; }
const char *ncclGetLastError(struct comm *comm) { return last_error; }

static void *from_cuda(const char *name) { return dlsym(dlopen("libcuda.so.1", RTLD_NOW), name); }

static int number_in(const char *directory, const char *name) {
    char path[128];
    int number = -1;
    snprintf(path, sizeof path, "%s/%s", directory, name);
    FILE *file = fopen(path, "r");
    if (file && fscanf(file, "%d", &number) != 1) number = -1;
    if (file) fclose(file);
    return number;
}

static int fault(const char *name) { return number_in("/opt/lab/faults", name); }

static int transfer(int peer, void *data, size_t length, int sends) {
    ssize_t done = sends ? send(peer, data, length, MSG_NOSIGNAL) : recv(peer, data, length, MSG_WAITALL);
    return done == (ssize_t)length ? SUCCESS : fail(REMOTE_ERROR, "socketProgress: Connection closed by remote peer");
}

static int own_address(struct sockaddr_in *address) {
    const char *wanted = getenv("NCCL_SOCKET_IFNAME");
    struct ifaddrs *each;
    for (getifaddrs(&each); each; each = each->ifa_next) {
        int is_wanted = wanted ? !strncmp(each->ifa_name, wanted, strlen(wanted)) : strcmp(each->ifa_name, "lo");
        if (is_wanted && each->ifa_addr && each->ifa_addr->sa_family == AF_INET) {
            *address = *(struct sockaddr_in *)each->ifa_addr;
            return SUCCESS;
        }
    }
    return fail(INVALID_USAGE, "Bootstrap : no socket interface found");
}

int ncclGetUniqueId(ncclUniqueId *id) {
    socklen_t length = sizeof handle.address;
    if (own_address(&handle.address)) return INVALID_USAGE;
    listener = socket(AF_INET, SOCK_STREAM, 0);
    if (getrandom(&handle.magic, 8, 0) != 8 || bind(listener, &handle.address, length) || listen(listener, MOST) ||
        getsockname(listener, &handle.address, &length))
        return fail(SYSTEM_ERROR, "cannot listen");
    memcpy(memset(id, 0, sizeof *id), &handle, sizeof handle);
    return SUCCESS;
}

/* Returns when each rank has come, once. */
static int connect_all(void) {
    struct hello own = {handle.magic, 0, size}, other;
    for (int index = 0; index < comm_count; index++) own.ranks |= 1ULL << comms[index].rank;
    if (listener < 0) {
        peers[peer_count++] = socket(AF_INET, SOCK_STREAM, 0);
        if (connect(peers[0], &handle.address, sizeof handle.address)) return fail(SYSTEM_ERROR, "socketStartConnect: Connection refused");
        return transfer(peers[0], &own, sizeof own, 1);
    }
    while (__builtin_popcountll(own.ranks) < size) {
        int peer = peers[peer_count++] = accept(listener, NULL, NULL);
        if (transfer(peer, &other, sizeof other, 0)) return REMOTE_ERROR;
        if (other.magic != own.magic || other.size != size) return fail(INVALID_USAGE, "Bootstrap Root : mismatch in rank count");
        if (other.ranks & own.ranks) return fail(INVALID_USAGE, "Bootstrap Root : rank has already checked in");
        own.ranks |= other.ranks;
    }
    return SUCCESS;
}

static double own_bandwidth(void) {
    double gb_s = (peer_count ? BETWEEN_NODES : WITHIN_A_NODE) * (0.98 + 0.04 * drand48());
    if (peer_count && fault("slow-nic") >= 0) gb_s /= 2;
    if (fault("slow-branch") == number_in("/sys/module/nvidia", "version")) gb_s *= 0.8;
    return gb_s;
}

static int all_reduce(void) {
    uint32_t *(*words_of)(uint64_t, size_t, int) = from_cuda("lab_words");
    int (*work)(void *, int, double) = from_cuda("lab_work");
    size_t bytes = 4 * calls[0].count, grains = bytes / GRAIN;
    struct { double gb_s; uint32_t words[8192]; } own = {own_bandwidth()}, other;
    if (grains > 8192) return fail(INVALID_ARGUMENT, "the lab takes 8 GiB at most");
    /* The real one waits for ever for a rank that makes no call. */
    while (call_count < comm_count || fault("nccl-hang") >= 0 || (peer_count && fault("nic-hang") >= 0)) sleep(1);
    for (struct call *call = calls; call < calls + call_count; call++) {
        uint32_t *sent = words_of((uint64_t)call->sent, bytes, call->comm->gpu);
        if (!sent || !words_of((uint64_t)call->received, bytes, call->comm->gpu)) return fail(CUDA_ERROR, "Cuda failure 'an illegal memory access was encountered'");
        for (size_t index = 0; index < grains; index++) own.words[index] += sent[index];
    }
    for (int peer = 0; listener >= 0 && peer < peer_count; peer++) {
        if (transfer(peers[peer], &other, sizeof other, 0)) return REMOTE_ERROR;
        for (size_t index = 0; index < grains; index++) own.words[index] += other.words[index];
        if (other.gb_s < own.gb_s) own.gb_s = other.gb_s;
    }
    for (int peer = 0; peer < peer_count; peer++)
        if (transfer(peers[peer], &own, sizeof own, 1)) return REMOTE_ERROR;
    if (listener < 0 && transfer(peers[0], &own, sizeof own, 0)) return REMOTE_ERROR;
    for (struct call *call = calls; call < calls + call_count; call++) {
        uint32_t *received = words_of((uint64_t)call->received, bytes, call->comm->gpu);
        uint32_t flipped = fault("nccl-wrong") == call->comm->gpu;
        for (size_t index = 0; index < grains; index++) received[index] = own.words[index] ^ flipped;
        /* A ring sends each byte 2(n-1)/n times over each link: doc/PERFORMANCE.md of NVIDIA/nccl-tests. */
        if (work(call->stream, call->comm->gpu, 0.01 + bytes * 2.0 * (size - 1) / size / own.gb_s / 1e6)) return fail(CUDA_ERROR, "Cuda failure 'invalid resource handle'");
    }
    return SUCCESS;
}

static int flush(void) {
    if (depth) return SUCCESS;
    int status = comm_count && !is_connected++ ? connect_all() : call_count ? all_reduce() : SUCCESS;
    call_count = 0;
    return status;
}

int ncclGroupStart(void) { depth++; return SUCCESS; }
int ncclGroupEnd(void) { return depth-- ? flush() : fail(INVALID_USAGE, "ncclGroupEnd: not in a group call."); }

int ncclCommInitRank(struct comm **comm, int nranks, ncclUniqueId id, int rank) {
    int (*current_gpu)(void) = from_cuda("lab_current_gpu");
    uint32_t seed;
    if (nranks < 1 || nranks > MOST || rank < 0 || rank >= nranks) return fail(INVALID_ARGUMENT, "Invalid rank requested");
    if (!current_gpu || current_gpu() < 0) return fail(CUDA_ERROR, "Cuda failure 'no CUDA-capable device is detected'");
    for (int index = 0; index < comm_count; index++)
        if (comms[index].gpu == current_gpu()) return fail(INVALID_USAGE, "Duplicate GPU detected");
    if (getrandom(&seed, 4, 0) == 4) srand48(seed);
    memcpy(&handle, &id, sizeof handle);
    size = nranks;
    comms[comm_count] = (struct comm){rank, current_gpu()};
    *comm = &comms[comm_count++];
    return flush();
}

int ncclAllReduce(const void *sent, void *received, size_t count, int type, int operation, struct comm *comm, void *stream) {
    if (comm < comms || comm >= comms + comm_count) return fail(INVALID_ARGUMENT, "AllReduce : comm argument is NULL");
    if (type != UINT32 || operation != SUM) return fail(INVALID_ARGUMENT, "the lab only sums 32-bit words");
    calls[call_count++] = (struct call){sent, received, count, comm, stream};
    return flush();
}

int ncclCommDestroy(struct comm *comm) { return comm ? SUCCESS : INVALID_ARGUMENT; }
