# A C program that runs a tuned kernel from a bundle, inside a CUDA graph. From an empty folder:
#
#   TEGULA_RECORD=record.jsonl python .../attention.py    # On a GPU. It tunes.
#   make -f .../Makefile && ./example                     # Building needs no GPU.

HERE := $(dir $(lastword $(MAKEFILE_LIST)))
TEGULA ?= tegula
CUDA_HOME ?= /usr/local/cuda
TARGET ?= sm_90a
RECORD ?= record.jsonl
SIGNATURE := *bf16:16,*bf16:16,*bf16:16,*i32:16,*i32:16,*bf16:16,i32,i32,fp32,32,8,128,16
# With BLOCK=64 or the like, it needs no record and is not tuned.
ifdef BLOCK
CONFIGURATION := --signature '$(SIGNATURE),$(BLOCK)'
else
CONFIGURATION := --signature '$(SIGNATURE)' --record $(RECORD)
endif
SDK = $(shell $(TEGULA) sdk)

example: $(HERE)main.c paged_attention.c
	$(CC) -O2 -Wall -I. -I$(SDK) -I$(CUDA_HOME)/include $^ $(SDK)/libTegulaRuntime.a -o $@ \
	  -L$(CUDA_HOME)/lib64 -Wl,-rpath,$(CUDA_HOME)/lib64 -lcudart -lstdc++ -lm

paged_attention.c: $(HERE)attention.py
	$(TEGULA) compile $<:paged_attention $(CONFIGURATION) --grid batch,GROUPS --target $(TARGET) --no-ptx
