/* The loop of `Statistics.log_determinants`. Small matrices factor fastest side by side, so those
   of one size wait in a queue until they fill the lanes of a vector. */

#include "loops.h"

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define WIDE_IF_POSSIBLE __attribute__((target_clones("avx2", "default")))
#else
#define WIDE_IF_POSSIBLE
#endif

#define EACH_LANE for (int lane = 0; lane < LANES; lane++)

typedef double Vector[LANES];

/* Factor the lower triangles of a queue as L D L', row by row, and add up the logarithms. */
WIDE_IF_POSSIBLE static void flush(const Determinants *all, Queue *queue, int size) {
    Vector *restrict factor = (Vector *)all->scratch, *restrict scales = factor + size * size;
    Vector *restrict row = scales + size, floors, product, logs = {0};
    const Request *of[LANES];
    EACH_LANE of[lane] = queue->requests + (lane < queue->count ? lane : 0);
    EACH_LANE floors[lane] = of[lane]->floor, product[lane] = 1;
    EACH_LANE {
        const int *columns = queue->columns + (of[lane] - queue->requests) * size;
        for (int i = 0; i < size; i++) {
            const double *source = of[lane]->matrix + columns[i] * all->width;
            for (int j = 0; j <= i; j++) factor[i * size + j][lane] = source[columns[j]];
        }
    }
    for (int i = 0; i < size; i++) {
        for (int j = 0; j <= i; j++) {
            Vector sum;
            EACH_LANE sum[lane] = factor[i * size + j][lane];
            for (int k = 0; k < j; k++) EACH_LANE sum[lane] -= row[k][lane] * factor[j * size + k][lane];
            EACH_LANE row[j][lane] = sum[lane];
            if (j < i) EACH_LANE factor[i * size + j][lane] = sum[lane] * scales[j][lane];
        }
        EACH_LANE row[i][lane] = row[i][lane] > floors[lane] ? row[i][lane] : floors[lane];
        EACH_LANE scales[i][lane] = 1 / row[i][lane];
        EACH_LANE product[lane] *= i < of[lane]->head ? 1 : row[i][lane];
        /* So many pivots cannot overflow their product. */
        if (i % 12 == 11 || i == size - 1) EACH_LANE logs[lane] += log(product[lane]), product[lane] = 1;
    }
    for (int lane = 0; lane < queue->count; lane++) *of[lane]->total += of[lane]->weight * logs[lane];
    queue->count = 0;
}

Determinants open_determinants(Py_ssize_t width) {
    Determinants all = {width, 0, calloc(width + 1, sizeof(Queue)), NULL};
    return all;
}

int add_determinant(Determinants *all, Request request, const int *columns, int size) {
    if (size == request.head) return 1;
    if (!all->queues) return 0;
    Queue *queue = all->queues + size;
    if (size > all->largest) {
        free(all->scratch);
        all->scratch = malloc((size_t)size * (size + 2) * sizeof(Vector)), all->largest = size;
    }
    if (!queue->columns) queue->columns = malloc(LANES * size * sizeof(int));
    if (!all->scratch || !queue->columns) return 0;
    memcpy(queue->columns + queue->count * size, columns, size * sizeof(int));
    queue->requests[queue->count++] = request;
    if (queue->count == LANES) flush(all, queue, size);
    return 1;
}

void close_determinants(Determinants *all) {
    for (int size = 1; size <= all->largest; size++) {
        if (all->queues[size].count && all->scratch) flush(all, all->queues + size, size);
        free(all->queues[size].columns);
    }
    free(all->queues), free(all->scratch);
}

PyObject *log_determinants(PyObject *module, PyObject *args) {
    enum { ARRAYS = 5 };
    Py_ssize_t matrices, width, count, members, padding;
    double floor;
    Py_buffer b[ARRAYS];
    if (!PyArg_ParseTuple(args, "(nnnnn)dw*y*y*y*y*", &matrices, &width, &count, &members, &padding,
                          &floor, b, b + 1, b + 2, b + 3, b + 4))
        return NULL;
    double *found = b[0].buf;
    const double *scatters = b[1].buf;
    const int16_t *sets = b[2].buf;
    const int64_t *starts = b[3].buf;
    const uint8_t *is_number = b[4].buf;
    int *columns = malloc(width * sizeof(int)), done = columns != NULL;
    Py_BEGIN_ALLOW_THREADS
    Determinants all = open_determinants(width);
    /* A few matrices at a time meet all the sets, so that they stay in the cache. */
    for (Py_ssize_t turn = 0; done && turn < count * ((matrices + LANES - 1) / LANES); turn++) {
        Py_ssize_t set = turn % count, first = turn / count * LANES;
        int size = 0, head = 0;
        for (int numbers = 0; numbers < 2; numbers++) {
            head = size;
            for (const int16_t *v = sets + set * members; v < sets + (set + 1) * members; v++)
                if (*v < padding && is_number[*v] == numbers)
                    for (int64_t c = starts[*v]; c < starts[*v + 1] && size < width; c++)
                        columns[size++] = (int)c;
        }
        for (Py_ssize_t matrix = first; done && matrix < Py_MIN(first + LANES, matrices); matrix++) {
            Request request = {scatters + matrix * width * width, found + matrix * count + set, 1,
                               floor, head};
            done = add_determinant(&all, request, columns, size);
        }
    }
    close_determinants(&all);
    Py_END_ALLOW_THREADS
    free(columns);
    for (int i = 0; i < ARRAYS; i++) PyBuffer_Release(b + i);
    return done ? Py_NewRef(Py_None) : PyErr_NoMemory();
}
