/* The loop of orders/parents.py, one order at a time. The parent sets come heaviest first, and
   `members` has a row of bits for each parent, which marks the sets that hold it. */

#include "loops.h"

/* Weights are exponentiated once, relative to bands of this depth, which float64 holds twice. */
#define BAND_NATS 300.0

typedef struct {
    Py_ssize_t orders, sets, parents, words;
    const uint64_t *members;
    const double *log_weights;
    double *relative, *tops, *running;
    int64_t *fitting;
    uint64_t *unfit;
} Job;

static void draw(const Job *job, const uint8_t *later, double noise, int64_t *picked, double *sum) {
    memset(job->unfit, 0, job->words * sizeof(uint64_t));
    if (job->sets % 64) job->unfit[job->words - 1] = ~(uint64_t)0 << job->sets % 64;
    for (Py_ssize_t parent = 0; parent < job->parents; parent++)
        for (Py_ssize_t word = 0; later[parent] && word < job->words; word++)
            job->unfit[word] |= job->members[parent * job->words + word];

    Py_ssize_t count = 0;
    double total = 0, top = 0, least = -INFINITY, next_band = exp(-BAND_NATS);
    for (Py_ssize_t word = 0; word < job->words && job->log_weights[64 * word] > least; word++)
        for (uint64_t fit = ~job->unfit[word]; fit; fit &= fit - 1) {
            Py_ssize_t set = 64 * word + lowest_bit(fit);
            if (!count) top = job->tops[set], least = job->log_weights[set] - NEGLIGIBLE_NATS;
            if (job->log_weights[set] < least) break;
            total += job->relative[set] * (job->tops[set] == top ? 1 : next_band);
            job->running[count] = total, job->fitting[count++] = set;
        }
    Py_ssize_t low = 0, high = count - 1;
    while (low < high) {
        Py_ssize_t middle = (low + high) / 2;
        if (job->running[middle] < (1 - noise) * total) low = middle + 1;
        else high = middle;
    }
    *picked = count ? job->fitting[low] : 0, *sum = top + log(total);
}

PyObject *draw_node_parents(PyObject *module, PyObject *args) {
    enum { ARRAYS = 6 };
    Job job;
    Py_buffer b[ARRAYS];
    if (!PyArg_ParseTuple(args, "(nnn)w*w*y*y*y*y*", &job.orders, &job.sets, &job.parents, b, b + 1,
                          b + 2, b + 3, b + 4, b + 5))
        return NULL;
    int64_t *picked = b[0].buf;
    double *sums = b[1].buf, *room = malloc(5 * job.sets * sizeof(double));
    const uint8_t *later = b[4].buf;
    const double *noise = b[5].buf;
    job.members = b[2].buf, job.log_weights = b[3].buf, job.words = (job.sets + 63) / 64;
    Py_BEGIN_ALLOW_THREADS
    if (room) {
        job.relative = room, job.tops = room + job.sets, job.running = room + 2 * job.sets;
        job.fitting = (int64_t *)(room + 3 * job.sets), job.unfit = (uint64_t *)(room + 4 * job.sets);
        for (Py_ssize_t set = 0; set < job.sets; set++) {
            job.tops[set] = BAND_NATS * ceil(job.log_weights[set] / BAND_NATS);
            job.relative[set] = exp(job.log_weights[set] - job.tops[set]);
        }
        for (Py_ssize_t i = 0; i < job.orders; i++)
            draw(&job, later + i * job.parents, noise[i], picked + i, sums + i);
    }
    Py_END_ALLOW_THREADS
    int done = room != NULL;
    free(room);
    for (int i = 0; i < ARRAYS; i++) PyBuffer_Release(b + i);
    return done ? Py_NewRef(Py_None) : PyErr_NoMemory();
}
