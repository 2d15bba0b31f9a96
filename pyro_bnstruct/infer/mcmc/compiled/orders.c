/* The loop of orders/relocate.py, one chain at a time. */

#include "loops.h"

typedef struct {
    Py_ssize_t chains, nodes, size, turns;
    int64_t *orders;
    double *changes;
    const double *betas, *noise;
    const int64_t *bits;
    const double *within;
} Job;

/* Relocate one node, and say whether the order changed. `logits` has room for every place. */
static int relocate(const Job *job, int64_t *order, double beta, double which, double where,
                    double *logits) {
    Py_ssize_t nodes = job->nodes, size = job->size, old = (Py_ssize_t)(which * nodes);
    int64_t mover = order[old] >> size, own = mover << size;
    const int64_t *bit_in = job->bits + mover * nodes;
    memmove(order + old, order + old + 1, (nodes - 1 - old) * sizeof(int64_t));

    double loss = 0, best = logits[0] = job->within[own], sum = 0;
    for (Py_ssize_t place = 1; place < nodes; place++) {
        int64_t other = order[place - 1] >> size, after = order[place - 1] |= bit_in[other];
        loss += job->within[after - bit_in[other]] - job->within[after];
        own += job->bits[other * nodes + mover];
        logits[place] = loss + job->within[own];
        best = logits[place] > best ? logits[place] : best;
    }
    for (Py_ssize_t place = 0; place < nodes; place++) {
        double heated = beta * (logits[place] - best);
        logits[place] = sum += heated > -NEGLIGIBLE_NATS ? exp(heated) : 0;
    }
    Py_ssize_t place = 0;
    for (own = mover << size; logits[place] < (1 - where) * sum; place++) {
        own += job->bits[(order[place] >> size) * nodes + mover];
        order[place] -= bit_in[order[place] >> size];
    }
    memmove(order + place + 1, order + place, (nodes - 1 - place) * sizeof(int64_t));
    order[place] = own;
    return place != old;
}

PyObject *relocate_each(PyObject *module, PyObject *args) {
    enum { ARRAYS = 6 };
    Job job;
    Py_buffer b[ARRAYS];
    if (!PyArg_ParseTuple(args, "(nnnn)w*w*y*y*y*y*", &job.chains, &job.nodes, &job.size,
                          &job.turns, b, b + 1, b + 2, b + 3, b + 4, b + 5))
        return NULL;
    job.orders = b[0].buf, job.changes = b[1].buf, job.betas = b[2].buf, job.noise = b[3].buf;
    job.bits = b[4].buf, job.within = b[5].buf;
    double *logits = malloc(job.nodes * sizeof(double));
    int done = logits != NULL;
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t chain = 0; done && chain < job.chains; chain++)
        for (Py_ssize_t turn = 0; turn < job.turns; turn++) {
            const double *noise = job.noise + 2 * turn * job.chains + chain;
            job.changes[chain] += relocate(&job, job.orders + chain * job.nodes, job.betas[chain],
                                           noise[0], noise[job.chains], logits);
        }
    Py_END_ALLOW_THREADS
    free(logits);
    for (int i = 0; i < ARRAYS; i++) PyBuffer_Release(b + i);
    return done ? Py_NewRef(Py_None) : PyErr_NoMemory();
}
