// Decodes over a paged cache with the kernel of attention.py, which picks its
// tuned configuration by the batch size. It is timed inside a CUDA graph.

#include "paged_attention.h"

#include <cuda_runtime_api.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kHeads = 32, kGroups = 8, kFeatures = 128, kPage = 16, kPages = 256 };
enum { kLaunchesInGraph = 20, kReplays = 25 };
enum { kQuerySeed = 1, kKeySeed = 2, kValueSeed = 3000 };

static void check(int succeeded, const char *problem) {
  if (!succeeded) {
    fprintf(stderr, "%s\n", problem);
    exit(1);
  }
}

static void check_cuda(cudaError_t error) {
  check(error == cudaSuccess, cudaGetErrorString(error));
}

static void check_tegula(tegula_status status) {
  check(status == TEGULA_SUCCESS, tegula_last_error());
}

// Multiples of 1/32 between -1 and 1, which bfloat16 holds exactly.
static float element(size_t index, int seed) {
  uint32_t bits = (index + seed) * 2654435761u;
  return ((float)((bits ^ bits >> 15) * 1597334677u >> 26) - 32) / 32;
}

static int page_at(int index, int batch) {
  return index * 389 % (batch * kPages);
}

static int length_of(int sequence) {
  return kPages * kPage - 1 - sequence * 997 % (kPages * kPage / 2);
}

// Moves `host` to the GPU, where it lasts until the exit.
static void *upload(void *host, size_t bytes) {
  void *memory = NULL;
  check_cuda(cudaMalloc(&memory, bytes));
  check_cuda(cudaMemcpy(memory, host, bytes, cudaMemcpyHostToDevice));
  free(host);
  return memory;
}

static void *make_bfloat16(size_t count, int seed) {
  uint16_t *host = malloc(2 * count);
  for (size_t i = 0; i < count; ++i) {
    float value = element(i, seed);
    memcpy(&host[i], (char *)&value + 2, 2);
  }
  return upload(host, 2 * count);
}

static void check_head(const uint16_t *out, int batch, int sequence, int head) {
  size_t own = ((size_t)sequence * kHeads + head) * kFeatures;
  double weight = 0, total[kFeatures] = {0};
  for (int token = 0; token < length_of(sequence); ++token) {
    size_t page = page_at(sequence * kPages + token / kPage, batch);
    size_t row = (page * kPage + token % kPage) * kGroups;
    size_t at = (row + head / (kHeads / kGroups)) * kFeatures;
    double score = 0;
    for (int i = 0; i < kFeatures; ++i)
      score += element(own + i, kQuerySeed) * element(at + i, kKeySeed);
    double share = exp(score / sqrt(kFeatures));
    weight += share;
    for (int i = 0; i < kFeatures; ++i)
      total[i] += share * element(at + i, kValueSeed);
  }
  uint16_t got[kFeatures];
  check_cuda(cudaMemcpy(got, out + own, sizeof got, cudaMemcpyDeviceToHost));
  for (int i = 0; i < kFeatures; ++i) {
    float value = 0;
    memcpy((char *)&value + 2, &got[i], 2);
    double expected = total[i] / weight;
    check(fabs(value - expected) <= 5e-4 + 1e-2 * fabs(expected),
          "the result is wrong");
  }
}

// The least microseconds for one launch.
static float time_graph(cudaGraph_t graph, cudaStream_t stream) {
  cudaGraphExec_t replay;
  cudaEvent_t start, end;
  check_cuda(cudaGraphInstantiate(&replay, graph, 0));
  check_cuda(cudaEventCreate(&start));
  check_cuda(cudaEventCreate(&end));
  float least = INFINITY, milliseconds = 0;
  for (int i = 0; i < kReplays; ++i) {
    check_cuda(cudaEventRecord(start, stream));
    check_cuda(cudaGraphLaunch(replay, stream));
    check_cuda(cudaEventRecord(end, stream));
    check_cuda(cudaEventSynchronize(end));
    check_cuda(cudaEventElapsedTime(&milliseconds, start, end));
    least = fminf(least, milliseconds);
  }
  return least * 1e3f / kLaunchesInGraph;
}

static void run(int batch, cudaStream_t stream) {
  size_t queries = (size_t)batch * kHeads * kFeatures;
  size_t cached = (size_t)batch * kPages * kPage * kGroups * kFeatures;
  void *q = make_bfloat16(queries, kQuerySeed);
  void *keys = make_bfloat16(cached, kKeySeed);
  void *values = make_bfloat16(cached, kValueSeed);
  void *out = upload(calloc(queries, 2), 2 * queries);
  int *table = malloc(sizeof(int) * batch * kPages);
  int *lengths = malloc(sizeof(int) * batch);
  for (int i = 0; i < batch * kPages; ++i)
    table[i] = page_at(i, batch);
  for (int i = 0; i < batch; ++i)
    lengths[i] = length_of(i);
  table = upload(table, sizeof(int) * batch * kPages);
  lengths = upload(lengths, sizeof(int) * batch);

  cudaGraph_t graph;
  check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int i = 0; i < kLaunchesInGraph; ++i)
    check_tegula(paged_attention(stream, q, keys, values, table, lengths, out,
                                 batch, kPages, 1 / sqrtf(kFeatures)));
  check_cuda(cudaStreamEndCapture(stream, &graph));

  float microseconds = time_graph(graph, stream);
  check_head(out, batch, 0, 0);
  check_head(out, batch, batch - 1, kHeads - 1);
  printf("batch %d: correct, %.2f us\n", batch, microseconds);
}

int main(void) {
  cudaStream_t stream;
  check_cuda(cudaStreamCreate(&stream));
  check_tegula(tegula_load_paged_attention());
  run(8, stream);
  run(64, stream);
  return 0;
}
