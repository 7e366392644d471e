// Prints the bytes a second that two threads read from a gigabyte of memory, each in four streams with prefetching.
#define _GNU_SOURCE
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef long line __attribute__((vector_size(64)));
enum { LINES = 1 << 24, STREAMS = 4, AHEAD = 64, PASSES = 16 };

int main(void) {
    line *const memory = aligned_alloc(2 << 20, LINES * sizeof(line));
    madvise(memory, LINES * sizeof(line), MADV_HUGEPAGE);
    memset(memory, 1, LINES * sizeof(line));
    const long length = LINES / 2 / STREAMS;
    const double started = omp_get_wtime();
#pragma omp parallel num_threads(2)
    {
        const line *const own = memory + omp_get_thread_num() * LINES / 2;
        line sum = {};
        for (long i = 0; i < PASSES * length; i++) {
            for (int stream = 0; stream < STREAMS; stream++) {
                __builtin_prefetch(own + stream * length + i % length + AHEAD, 0, 2);
                sum += own[stream * length + i % length];
            }
        }
        if (sum[0] != sum[7]) abort();
    }
    printf("%f\n", PASSES * (double)LINES * sizeof(line) / (omp_get_wtime() - started));
}
