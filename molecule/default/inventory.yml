---
all:
  vars:
    lab_nodes:
      - debian13
      - debian12,os=debian12,gpu=t4,count=1
      - ubuntu2204,os=ubuntu2204,gpu=v100,count=4
      - ubuntu2404,os=ubuntu2404,user=admin
      - no-gpu,count=0
