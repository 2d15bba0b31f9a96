/* The loop of moves/block.py, one chain at a time. blocks.py lays out the arrays. */

#include "loops.h"

enum { MOST_SIZE = 4, SIGNATURES = 16, MOST_GROUPS = 64, MOST_OPTIONS = 64, MOST_DRAWN = 32 };

typedef struct {
    Py_ssize_t chains, nodes, width, length, blocks, size, noises, most_bands, groups, options;
    Py_ssize_t lists, first, last;
    int64_t *rows;
    double *changes;
    const int64_t *levels, *chosen, *parents, *bands, *band_counts;
    const double *betas, *noise, *relative, *offsets;
    const int64_t *listed, *counts, *listed_bands, *lot_starts, *lot_counts;
    const int16_t *members;
    const int32_t *lots;
    const double *weights, *boosts;
    const int64_t *group_options, *option_masks, *option_nodes;
} Job;

/* The parent sets that one chain weighs for one node: the listed ones, and those that it drew. */
typedef struct {
    int64_t node, index, count, drawn, band_count;
    const double *weights, *offsets;
    const int64_t *bands;
    uint8_t *signatures;
    struct { int64_t row, band; double weight; uint8_t signature; } extra[MOST_DRAWN];
    /* These hold, for each band, the summed weight of each signature, a scale for drawing, and a
       mask of the signatures with any weight. */
    double *sums, *factors;
    uint64_t *occupied;
} Shortlist;

typedef struct {
    Py_ssize_t words;
    uint64_t *children, *seen;
    uint8_t *codes;
    int *stack;
    Shortlist shortlists[MOST_SIZE];
    /* Each signature of each option, as (option, block node, signature). */
    int term_count;
    uint8_t terms[MOST_OPTIONS * SIGNATURES][3];
} Scratch;

/* Add a node to its parents' children, or take it away again. */
static void toggle_edges(const Job *job, Scratch *scratch, int64_t node, int64_t row) {
    for (Py_ssize_t slot = 0; slot < job->width; slot++) {
        int64_t parent = job->parents[row * job->width + slot];
        if (parent == job->nodes) break;
        scratch->children[parent * scratch->words + node / 64] ^= (uint64_t)1 << node % 64;
    }
}

static void mark_descendants(Scratch *scratch, int64_t root, uint8_t bit) {
    Py_ssize_t words = scratch->words, waiting = 0;
    memset(scratch->seen, 0, words * sizeof(uint64_t));
    scratch->stack[waiting++] = (int)root;
    while (waiting) {
        int node = scratch->stack[--waiting];
        scratch->codes[node] |= bit;
        for (Py_ssize_t word = 0; word < words; word++) {
            uint64_t fresh = scratch->children[node * words + word] & ~scratch->seen[word];
            scratch->seen[word] |= fresh;
            for (; fresh; fresh &= fresh - 1)
                scratch->stack[waiting++] = (int)(64 * word + lowest_bit(fresh));
        }
    }
}

static void weigh_listed(const Job *job, const uint8_t *restrict codes, Shortlist *list) {
    Py_ssize_t count = list->count;
    const int16_t *restrict members = job->members + list->index * job->width * job->length;
    uint8_t *restrict signatures = list->signatures;
    for (Py_ssize_t place = 0; place < count; place++) signatures[place] = codes[members[place]];
    for (Py_ssize_t slot = 1; slot < job->width; slot++)
        for (Py_ssize_t place = 0; place < count; place++)
            signatures[place] |= codes[members[slot * job->length + place]];
    for (Py_ssize_t place = 0; place < count; place++)
        list->sums[list->bands[place] * SIGNATURES + signatures[place]] += list->weights[place];
}

static void weigh_drawn(const Job *job, const uint8_t *codes, Shortlist *list, int64_t present,
                        double beta, const double *noise) {
    const int32_t *lots = job->lots + job->lot_starts[list->node];
    for (Py_ssize_t place = 0; place < list->drawn; place++) {
        int64_t row = lots[(int64_t)(noise[place] * job->lot_counts[list->node])];
        if (place == 0 && job->boosts[present] > 0) row = present;
        uint8_t signature = 0;
        for (Py_ssize_t slot = 0; slot < job->width; slot++)
            signature |= codes[job->parents[row * job->width + slot]];
        double weight = exp(beta * job->relative[row]) * job->boosts[row];
        int64_t band = list->band_count > 1 ? job->bands[row] : 0;
        list->extra[place].row = row, list->extra[place].band = band;
        list->extra[place].weight = weight, list->extra[place].signature = signature;
        list->sums[band * SIGNATURES + signature] += weight;
    }
}

static void note_occupied(Shortlist *list) {
    for (int64_t band = 0; band < list->band_count; band++) {
        uint64_t occupied = 0;
        for (int signature = 0; signature < SIGNATURES; signature++)
            occupied |= (uint64_t)(list->sums[band * SIGNATURES + signature] > 0) << signature;
        list->occupied[band] = occupied;
    }
}

/* Return the log summed weight of the parent sets whose signature is in `mask`. */
static double log_total(const Shortlist *list, uint64_t mask, double beta) {
    double total = -INFINITY;
    for (int64_t band = 0; band < list->band_count; band++) {
        uint64_t present = mask & list->occupied[band];
        if (!present) continue;
        double sum = 0;
        for (; present; present &= present - 1)
            sum += list->sums[band * SIGNATURES + lowest_bit(present)];
        double term = log(sum) + beta * list->offsets[band], gap = fabs(term - total);
        total = term > total ? term : total;
        if (gap < NEGLIGIBLE_NATS) total += log1p(exp(-gap));
    }
    return total;
}

static const int64_t *pick_group(const Job *job, const double *cumulative, double noise) {
    double goal = (1 - noise) * cumulative[job->groups - 1];
    Py_ssize_t group = 0;
    for (Py_ssize_t each = 0; each < job->groups; each++) group += cumulative[each] < goal;
    return job->group_options + group * job->size;
}

/* Draw a group, set the shortlists' factors for it, and return its options. */
static const int64_t *draw_group(const Job *job, Shortlist *shortlists, double beta, double noise) {
    double totals[MOST_OPTIONS], logits[MOST_GROUPS], best = -INFINITY, sum = 0;
    for (Py_ssize_t i = 0; i < job->size; i++) note_occupied(shortlists + i);
    for (Py_ssize_t option = 0; option < job->options; option++)
        totals[option] =
            log_total(shortlists + job->option_nodes[option], job->option_masks[option], beta);
    for (Py_ssize_t group = 0; group < job->groups; group++) {
        double logit = 0;
        for (Py_ssize_t i = 0; i < job->size; i++)
            logit += totals[job->group_options[group * job->size + i]];
        logits[group] = logit;
        best = logit > best ? logit : best;
    }
    for (Py_ssize_t group = 0; group < job->groups; group++) {
        if (logits[group] > best - NEGLIGIBLE_NATS) sum += exp(logits[group] - best);
        logits[group] = sum;
    }
    const int64_t *options = pick_group(job, logits, noise);
    for (Py_ssize_t i = 0; i < job->size; i++)
        for (int64_t band = 0; band < shortlists[i].band_count; band++) {
            int used = (job->option_masks[options[i]] & shortlists[i].occupied[band]) != 0;
            double log_factor = beta * shortlists[i].offsets[band] - totals[options[i]];
            shortlists[i].factors[band] = used ? exp(log_factor) : 0;
        }
    return options;
}

/* Draw a group without logarithms. Return NULL unless the block has the full size and all its
   weights fit in a double. */
static const int64_t *draw_group_quickly(const Job *job, Scratch *scratch, double noise) {
    double totals[MOST_OPTIONS] = {0}, cumulative[MOST_GROUPS], scales[MOST_SIZE], sum = 0;
    Shortlist *shortlists = scratch->shortlists;
    for (int i = 0; i < MOST_SIZE; i++) {
        if (job->size < MOST_SIZE || shortlists[i].band_count > 1) return NULL;
        double all = 0;
        for (int signature = 0; signature < SIGNATURES; signature++)
            all += shortlists[i].sums[signature];
        scales[i] = 1 / all;
    }
    for (int term = 0; term < scratch->term_count; term++) {
        const uint8_t *of = scratch->terms[term];
        totals[of[0]] += shortlists[of[1]].sums[of[2]] * scales[of[1]];
    }
    for (Py_ssize_t group = 0; group < job->groups; group++) {
        const int64_t *of = job->group_options + group * MOST_SIZE;
        sum += (totals[of[0]] * totals[of[1]]) * (totals[of[2]] * totals[of[3]]);
        cumulative[group] = sum;
    }
    if (!(sum > 1e-280)) return NULL;
    const int64_t *options = pick_group(job, cumulative, noise);
    for (int i = 0; i < MOST_SIZE; i++) {
        shortlists[i].factors[0] = scales[i] / totals[options[i]];
        if (!isfinite(shortlists[i].factors[0])) return NULL;
    }
    return options;
}

/* Draw a row among those whose signature is in `mask`. The factors make their weights sum to 1. */
static int64_t draw_row(const Job *job, const Shortlist *list, uint64_t mask, double noise) {
    const int64_t *listed = job->listed + list->index * job->length;
    double left = 1 - noise;
    int64_t row = -1;
    for (Py_ssize_t place = 0; place < list->count && left > 0; place++) {
        double share = (mask >> list->signatures[place] & 1) * list->weights[place];
        left -= share *= list->factors[list->bands[place]];
        row = share > 0 ? listed[place] : row;
    }
    for (Py_ssize_t place = 0; place < list->drawn && left > 0; place++) {
        double share = (mask >> list->extra[place].signature & 1) * list->extra[place].weight;
        left -= share *= list->factors[list->extra[place].band];
        row = share > 0 ? list->extra[place].row : row;
    }
    return row;
}

/* Resample one block, and say whether the graph changed. Each node's noise has one entry for the
   group, one for its parent set, and the rest for its draws of unlisted sets. */
static int resample(const Job *job, Scratch *scratch, Py_ssize_t chain, Py_ssize_t block) {
    Py_ssize_t size = job->size, noises = job->noises;
    int64_t *rows = job->rows + chain * job->nodes, level = job->levels[chain];
    const int64_t *chosen = job->chosen + block * size;
    const double *noise = job->noise + (block * job->chains + chain) * size * noises;
    double beta = job->betas[level];

    memset(scratch->codes, 0, job->nodes + 1);
    for (Py_ssize_t i = 0; i < size; i++) toggle_edges(job, scratch, chosen[i], rows[chosen[i]]);
    for (Py_ssize_t i = 0; i < size; i++) mark_descendants(scratch, chosen[i], (uint8_t)(1 << i));
    for (Py_ssize_t i = 0; i < size; i++) {
        Shortlist *list = scratch->shortlists + i;
        int64_t node = list->node = chosen[i];
        list->index = (job->lists > 1) * level * job->nodes + node;
        list->count = job->counts[node], list->band_count = job->band_counts[node];
        list->drawn = job->lot_counts[node] ? noises - 2 : 0;
        list->weights = job->weights + (level * job->nodes + node) * job->length;
        list->bands = job->listed_bands + list->index * job->length;
        list->offsets = job->offsets + list->index * job->most_bands;
        memset(list->sums, 0, list->band_count * SIGNATURES * sizeof(double));
        weigh_listed(job, scratch->codes, list);
        weigh_drawn(job, scratch->codes, list, rows[node], beta, noise + i * noises + 2);
    }
    const int64_t *options = draw_group_quickly(job, scratch, noise[0]);
    if (!options) options = draw_group(job, scratch->shortlists, beta, noise[0]);

    int changed = 0;
    for (Py_ssize_t i = 0; i < size; i++) {
        Shortlist *list = scratch->shortlists + i;
        int64_t row = draw_row(job, list, job->option_masks[options[i]], noise[i * noises + 1]);
        if (row >= 0 && row != rows[list->node]) rows[list->node] = row, changed = 1;
        toggle_edges(job, scratch, list->node, rows[list->node]);
    }
    return changed;
}

static void *take(char **memory, Py_ssize_t bytes) {
    void *start = *memory;
    *memory += (bytes + 7) / 8 * 8;
    return start;
}

/* Resample all blocks in the chains from `first` up to `last`. Return 0 if memory ran out. */
static int run(const Job *job) {
    Py_ssize_t nodes = job->nodes, words = (nodes + 63) / 64, bands = job->most_bands;
    Py_ssize_t per_list = job->length + 8 + 8 * bands * (SIGNATURES + 2);
    char *start = calloc(8 * (nodes + 1) * (words + 4) + MOST_SIZE * per_list, 1), *memory = start;
    if (!start) return 0;
    Scratch scratch = {words};
    scratch.children = take(&memory, 8 * nodes * words);
    scratch.seen = take(&memory, 8 * words);
    scratch.codes = take(&memory, nodes + 1);
    scratch.stack = take(&memory, sizeof(int) * nodes);
    for (int i = 0; i < MOST_SIZE; i++) {
        scratch.shortlists[i].signatures = take(&memory, job->length);
        scratch.shortlists[i].sums = take(&memory, 8 * bands * SIGNATURES);
        scratch.shortlists[i].factors = take(&memory, 8 * bands);
        scratch.shortlists[i].occupied = take(&memory, 8 * bands);
    }
    for (int signature = 0; signature < SIGNATURES; signature++)
        for (int option = 0; option < job->options; option++)
            if (job->option_masks[option] >> signature & 1) {
                uint8_t *term = scratch.terms[scratch.term_count++];
                term[0] = option, term[1] = job->option_nodes[option], term[2] = signature;
            }
    for (Py_ssize_t chain = job->first; chain < job->last; chain++) {
        memset(scratch.children, 0, 8 * nodes * words);
        for (int64_t node = 0; node < nodes; node++)
            toggle_edges(job, &scratch, node, job->rows[chain * nodes + node]);
        for (Py_ssize_t block = 0; block < job->blocks; block++)
            job->changes[chain] += resample(job, &scratch, chain, block);
    }
    free(start);
    return 1;
}

PyObject *resample_blocks(PyObject *module, PyObject *args) {
    enum { ARRAYS = 23 };
    Job job;
    Py_buffer b[ARRAYS];
    if (!PyArg_ParseTuple(args, "(nnnnnnnnnnnnn)w*w*y*y*y*y*y*y*y*y*y*y*y*y*y*y*y*y*y*y*y*y*y*",
                          &job.chains, &job.nodes, &job.width, &job.length, &job.blocks, &job.size,
                          &job.noises, &job.most_bands, &job.groups, &job.options, &job.lists,
                          &job.first, &job.last, b, b + 1, b + 2,
                          b + 3, b + 4, b + 5, b + 6, b + 7, b + 8, b + 9, b + 10, b + 11, b + 12,
                          b + 13, b + 14, b + 15, b + 16, b + 17, b + 18, b + 19, b + 20, b + 21,
                          b + 22))
        return NULL;
    job.rows = b[0].buf, job.changes = b[1].buf;
    job.levels = b[2].buf, job.betas = b[3].buf, job.noise = b[4].buf, job.chosen = b[5].buf;
    job.parents = b[6].buf, job.bands = b[7].buf, job.relative = b[8].buf;
    job.offsets = b[9].buf, job.band_counts = b[10].buf;
    job.listed = b[11].buf, job.counts = b[12].buf, job.members = b[13].buf;
    job.listed_bands = b[14].buf, job.weights = b[15].buf;
    job.lots = b[16].buf, job.lot_starts = b[17].buf, job.lot_counts = b[18].buf;
    job.boosts = b[19].buf;
    job.group_options = b[20].buf, job.option_masks = b[21].buf, job.option_nodes = b[22].buf;
    int done;
    Py_BEGIN_ALLOW_THREADS
    done = run(&job);
    Py_END_ALLOW_THREADS
    for (int i = 0; i < ARRAYS; i++) PyBuffer_Release(b + i);
    return done ? Py_NewRef(Py_None) : PyErr_NoMemory();
}
