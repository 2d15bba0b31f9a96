/* The loop of orders/relocate.py, one chain at a time. orders/sums.py describes the codes. */

#include "loops.h"

enum { MOST_NODES = 128, PARTS = 3 };

typedef struct {
    Py_ssize_t chains, nodes, size, turns;
    int64_t *orders, *graphs;
    double *changes, *weights;
    const double *betas;
    const uint64_t *seeds;
    const int64_t *bits, *candidates;
    const int32_t *rows;
    const double *log_weights, *partial[PARTS];
} Job;

/* An order as codes by place, and a graph as codes by node. */
typedef struct { int64_t order[MOST_NODES], graph[MOST_NODES]; } Chain;

/* This is `hashed_uniform` of seeds.py. */
static double uniform(uint64_t seed, uint64_t number) {
    uint64_t z = seed + number * 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return (int64_t)((z ^ z >> 31) >> 11) * 0x1p-53;
}

static int count_bits(uint64_t word) {
    word -= word >> 1 & 0x5555555555555555;
    word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
    return (int)(((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56);
}

/* Return the probability that `RandomSort` gives the chain's order. */
static double sort_chance(const Job *job, const Chain *chain) {
    uint64_t below[MOST_NODES][2];
    int places[MOST_NODES], rates[MOST_NODES], ready[MOST_NODES], nodes = (int)job->nodes;
    for (int place = 0; place < nodes; place++) {
        int64_t node = chain->order[place] >> job->size;
        places[node] = place, ready[place] = 0;
        below[place][0] = below[place][1] = 0, below[place][place / 64] = (uint64_t)1 << place % 64;
    }
    for (int place = nodes - 1; place >= 0; place--) {
        int64_t node = chain->order[place] >> job->size;
        int first = 0;
        for (uint64_t set = chain->graph[node] ^ node << job->size; set; set &= set - 1) {
            int parent = places[job->candidates[node * job->size + lowest_bit(set)]];
            below[parent][0] |= below[place][0], below[parent][1] |= below[place][1];
            first = parent < first ? first : parent + 1;
        }
        rates[place] = count_bits(below[place][0]) + (nodes > 64 ? count_bits(below[place][1]) : 0);
        ready[first] += rates[place];
    }
    double taken = 1, offered = 1;
    for (int place = 0, total = 0; place < nodes; total -= rates[place++])
        taken *= rates[place], offered *= total += ready[place];
    return taken / offered;
}

/* Draw a parent set within a code, as `OrderSums.drawn` does. Stop once it lacks a `needed` bit. */
static int64_t draw_set(const Job *job, int64_t code, int64_t needed, uint64_t seed,
                        uint64_t number) {
    for (int part = PARTS - 1; part >= 0 && !(needed & ~code); part--) {
        int64_t one = 1, low = job->size * part / PARTS, high = job->size * (part + 1) / PARTS;
        int64_t open = code & ((one << high) - (one << low)), rest = code ^ open, pattern = 0;
        double total = job->partial[part][code], left = 1 - uniform(seed, number + part);
        if (open) do {
            int64_t option = rest | pattern, row = part ? 0 : job->rows[option];
            double logit = part ? job->partial[part - 1][option]
                                : row < 0 ? -INFINITY : job->log_weights[row];
            if (logit > total - NEGLIGIBLE_NATS) left -= exp(logit - total), code = option;
        } while (left > 0 && (pattern = (pattern - open) & open));
    }
    return code;
}

/* Draw a new place for the node at the place `old`, and return it. */
static Py_ssize_t draw_place(const Job *job, int64_t *order, Py_ssize_t old, double beta,
                             double noise) {
    const double *within = job->partial[PARTS - 1];
    Py_ssize_t nodes = job->nodes, size = job->size;
    int64_t mover = order[old] >> size, own = mover << size;
    const int64_t *bit_in = job->bits + mover * nodes;
    memmove(order + old, order + old + 1, (nodes - 1 - old) * sizeof(int64_t));

    double logits[MOST_NODES], loss = 0, best = logits[0] = within[own], sum = 0;
    for (Py_ssize_t place = 1; place < nodes; place++) {
        int64_t other = order[place - 1] >> size, after = order[place - 1] |= bit_in[other];
        loss += within[after - bit_in[other]] - within[after];
        own += job->bits[other * nodes + mover];
        logits[place] = loss + within[own];
        best = logits[place] > best ? logits[place] : best;
    }
    double last = NAN, weight = 0;
    for (Py_ssize_t place = 0; place < nodes; place++) {
        double heated = beta * (logits[place] - best);
        if (heated != last) last = heated, weight = heated > -NEGLIGIBLE_NATS ? exp(heated) : 0;
        logits[place] = sum += weight;
    }
    Py_ssize_t place = 0;
    for (own = mover << size; logits[place] < (1 - noise) * sum; place++) {
        own += job->bits[(order[place] >> size) * nodes + mover];
        order[place] -= bit_in[order[place] >> size];
    }
    memmove(order + place + 1, order + place, (nodes - 1 - place) * sizeof(int64_t));
    order[place] = own;
    return place;
}

/* Relocate one node, redraw the parent sets that it touches, and say whether its place changed. */
static int propose(const Job *job, Chain *chain, double beta, uint64_t seed, uint64_t number) {
    Py_ssize_t nodes = job->nodes, size = job->size;
    Py_ssize_t from = (Py_ssize_t)(uniform(seed, number + PARTS * nodes) * nodes);
    int64_t mover = chain->order[from] >> size;
    Py_ssize_t to =
        draw_place(job, chain->order, from, beta, uniform(seed, number + PARTS * nodes + 1));
    for (Py_ssize_t place = from < to ? from : to; place <= (from < to ? to : from); place++) {
        int64_t code = chain->order[place], node = code >> size, *set = chain->graph + node;
        int64_t bit = job->bits[mover * nodes + node];
        if (node == mover || *set & ~code)
            *set = draw_set(job, code, 0, seed, number + PARTS * node);
        else if (code & bit) {
            int64_t drawn = draw_set(job, code, bit, seed, number + PARTS * node);
            if (drawn & bit) *set = drawn;
        }
    }
    return to != from;
}

static void copy(const Job *job, int64_t *order, int64_t *graph, const int64_t *from_order,
                 const int64_t *from_graph) {
    memcpy(order, from_order, job->nodes * sizeof(int64_t));
    memcpy(graph, from_graph, job->nodes * sizeof(int64_t));
}

static void run(const Job *job, Py_ssize_t index) {
    Py_ssize_t nodes = job->nodes;
    int64_t *order = job->orders + index * nodes, *graph = job->graphs + index * nodes;
    uint64_t seed = job->seeds[index];
    Chain chain;
    copy(job, chain.order, chain.graph, order, graph);
    double beta = job->betas[index], chance = sort_chance(job, &chain);
    for (Py_ssize_t turn = 0; turn < job->turns; turn++) {
        uint64_t number = turn * PARTS * (nodes + 1);
        int moved = propose(job, &chain, beta, seed, number);
        if (!moved && !memcmp(graph, chain.graph, nodes * sizeof(int64_t))) continue;
        double proposed = sort_chance(job, &chain), noise = uniform(seed, number + PARTS * nodes + 2);
        if (proposed >= chance || noise < pow(proposed / chance, beta)) {
            copy(job, order, graph, chain.order, chain.graph);
            chance = proposed, job->changes[index] += moved;
        } else
            copy(job, chain.order, chain.graph, order, graph);
    }
    job->weights[index] = log(chance);
    for (Py_ssize_t place = 0; place < nodes; place++)
        job->weights[index] += job->partial[PARTS - 1][order[place]];
}

PyObject *relocate_each(PyObject *module, PyObject *args) {
    enum { ARRAYS = 13 };
    Job job;
    Py_buffer b[ARRAYS];
    if (!PyArg_ParseTuple(args, "(nnnn)w*w*w*w*y*y*y*y*y*y*y*y*y*", &job.chains, &job.nodes,
                          &job.size, &job.turns, b, b + 1, b + 2, b + 3, b + 4, b + 5, b + 6, b + 7,
                          b + 8, b + 9, b + 10, b + 11, b + 12))
        return NULL;
    job.orders = b[0].buf, job.graphs = b[1].buf, job.changes = b[2].buf, job.weights = b[3].buf;
    job.betas = b[4].buf, job.seeds = b[5].buf, job.bits = b[6].buf, job.candidates = b[7].buf;
    job.rows = b[8].buf, job.log_weights = b[9].buf;
    for (int part = 0; part < PARTS; part++) job.partial[part] = b[10 + part].buf;
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t chain = 0; chain < job.chains; chain++) run(&job, chain);
    Py_END_ALLOW_THREADS
    for (int i = 0; i < ARRAYS; i++) PyBuffer_Release(b + i);
    Py_RETURN_NONE;
}
