/* Draws missing cells as gaps/model.py explains. tests/cell_oracle.py does the same in NumPy. */

#include "cells.h"

/* During an annealed jump, a table belongs to both graphs, the old one or the new one. Adding 1
   gives the same kind for a table whose evidence divides the density. */
enum { STAYS = 0, LEAVES = 2, ARRIVES = 4, KINDS = 6 };

/* A term of one chain, with its sign under each of the two graphs. `index` has each row's cell in
   the term's table. */
typedef struct {
    int64_t term;
    double before, after;
    int kind;
    Table table;
    int32_t *index;
} Live;

/* The log determinant G (see scores/sets.py) of some members in a view. Its coefficient is `level`
   at present, and changes by `slope` over the whole annealed jump. */
typedef struct {
    const int16_t *members;
    Py_ssize_t count, view;
    double level, slope;
} Piece;

typedef struct {
    const Model *model;
    uint64_t random;
    int settling;
    double along, change;
    Py_ssize_t live_count, piece_count, table_count;
    Live *live, **tables;
    Piece *pieces;
    int16_t *codes, *old_codes;
    double *columns, *moments;
    /* The present batch. `near` lists the columns that bear on it, starting with its `own`, and
       `places` gives each column's index in that list. */
    const int64_t *nodes, *rows;
    Py_ssize_t node_count, row_count, condition;
    int own, near_count, *near, *places, *listed;
    double *products, *factor, *form, *shift, *pulls, *old_columns, *vector, *weights;
    int32_t *strides;
    uint8_t *active;
} Chain;

static double uniform(Chain *c) {
    uint64_t z = c->random += 0x9E3779B97F4A7C15u;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9u;
    z = (z ^ z >> 27) * 0x94D049BB133111EBu;
    return ((double)(int64_t)((z ^ z >> 31) >> 12) + 0.5) / 4503599627370496.0;
}

static double *moments_of(const Chain *c, Py_ssize_t view) {
    return c->moments + view * c->model->width * c->model->width;
}

static int in_batch(const Chain *c, int64_t node) {
    for (Py_ssize_t i = 0; i < c->node_count; i++)
        if (c->nodes[i] == node) return 1;
    return 0;
}

static int count_table(const Chain *c, Live *live) {
    const Model *m = c->model;
    const int32_t *counts = m->counts + m->views[live->term] * m->rows;
    if (!open_table(m, live->term, &live->table)) return 0;
    if (!(live->index = malloc(m->rows * sizeof(int32_t)))) return 0;
    index_rows(m, &live->table, c->codes, live->index);
    int32_t *restrict sums = live->table.counts, *restrict index = live->index;
    for (Py_ssize_t row = 0, rows = m->rows; row < rows; row++) sums[index[row]] += counts[row];
    return 1;
}

static void add_piece(Chain *c, const Live *live, const int16_t *members, Py_ssize_t count,
                      double coefficient) {
    Py_ssize_t view = c->model->views[live->term];
    double slope = (live->after - live->before) * coefficient;
    Piece *piece = c->pieces, *end = piece + c->piece_count;
    while (piece < end &&
           !(count == 1 && piece->count == 1 && piece->view == view && *piece->members == *members))
        piece++;
    if (piece == end) *piece = (Piece){members, count, view, 0, 0}, c->piece_count++;
    piece->level += live->before * coefficient + c->along * slope, piece->slope += slope;
}

/* Find the tables and the pieces that involve the batch. Return 0 if memory ran out. */
static int find_parts(Chain *c) {
    const Model *m = c->model;
    int label = m->states[c->nodes[0]] > 0;
    int spanned = m->column_starts[c->nodes[0] + 1] > m->column_starts[c->nodes[0]];
    c->piece_count = c->table_count = 0;
    for (Live *live = c->live; live < c->live + c->live_count; live++) {
        const int16_t *members = m->members + live->term * m->set_width;
        const double *of = m->coefficients + live->term * COEFFICIENTS;
        Py_ssize_t count = 0, shared = 0;
        for (; count < m->set_width && members[count] < m->nodes; count++)
            shared += in_batch(c, members[count]);
        if (!shared || !m->holds[m->views[live->term] * m->condition_count + c->condition]) continue;
        if (label && of[MASS]) {
            if (!live->index && !count_table(c, live)) return 0;
            int slot = 0;
            while (live->table.nodes[slot] != c->nodes[0]) slot++;
            c->strides[c->table_count] = live->table.strides[slot];
            c->tables[c->table_count++] = live;
        }
        if (of[JOINT] && spanned) add_piece(c, live, members, count, of[JOINT]);
        for (Py_ssize_t i = 0; !label && of[APART] && i < count; i++)
            if (in_batch(c, members[i])) add_piece(c, live, members + i, 1, of[APART]);
    }
    return 1;
}

static void add_near(Chain *c, int column) {
    if (c->places[column] < 0) c->near[c->places[column] = c->near_count++] = column;
}

static void find_near_columns(Chain *c) {
    const Model *m = c->model;
    while (c->near_count) c->places[c->near[--c->near_count]] = -1;
    for (Py_ssize_t i = 0; i < c->node_count; i++)
        for (int64_t k = m->column_starts[c->nodes[i]]; k < m->column_starts[c->nodes[i] + 1]; k++)
            add_near(c, (int)k);
    c->own = c->near_count;
    for (Piece *piece = c->pieces; piece < c->pieces + c->piece_count; piece++) {
        int head, size = list_columns(m, piece->members, piece->count, c->listed, &head);
        for (int i = 0; i < size; i++) add_near(c, c->listed[i]);
    }
}

/* Move the batch's own columns to the end, so that no earlier residual depends on them. Return
   where they start. */
static int put_own_last(const Chain *c, int *listed, int size) {
    for (int i = size - 1; i > 0; i--)
        if (c->places[listed[i]] < c->own) {
            int column = listed[i];
            listed[i] = listed[--size], listed[size] = column;
        }
    return size;
}

/* Estimate a data row's precision matrix from the rows outside the batch, and store the part for
   the batch's own columns in `form`, as [own, near]. */
static void linearise(Chain *c) {
    const Model *m = c->model;
    int near = c->near_count;
    double *x = c->vector, *restrict products = c->products;
    memset(products, 0, near * near * sizeof(double));
    memset(c->form, 0, c->own * near * sizeof(double));
    /* Four rows at a time save most of the traffic to memory. */
    const double *y = x + near, *z = y + near, *w = z + near;
    for (Py_ssize_t first = 0; first < c->row_count; first += 4) {
        for (Py_ssize_t k = first; k < first + 4; k++)
            for (int i = 0; i < near; i++)
                c->vector[(k - first) * near + i] =
                    k < c->row_count ? c->columns[c->rows[k] * m->width + c->near[i]] : 0;
        for (int i = 0; i < near; i++)
            for (int j = 0; j <= i; j++)
                products[i * near + j] += x[i] * x[j] + y[i] * y[j] + z[i] * z[j] + w[i] * w[j];
    }
    for (Piece *piece = c->pieces; piece < c->pieces + c->piece_count; piece++) {
        const double *moments = moments_of(c, piece->view);
        int head, *listed = c->listed;
        int size = list_columns(m, piece->members, piece->count, listed, &head);
        if (m->states[c->nodes[0]] == 0) head = put_own_last(c, listed, size);
        for (int i = 0; i < size; i++)
            for (int j = 0; j <= i; j++) {
                int a = c->places[listed[i]], b = c->places[listed[j]];
                c->factor[i * size + j] = moments[listed[i] * m->width + listed[j]] -
                                          products[a > b ? a * near + b : b * near + a];
            }
        factorise(c->factor, size, LEAST_PIVOT * moments[0]);
        double scale = -2 * piece->level * (1 - c->row_count / moments[0]);
        /* Each of the last rows of the inverse factor is a number's standardised residual. */
        for (int last = head; last < size; last++) {
            for (int i = 0; i <= last; i++) x[i] = i == last;
            for (int i = last; i >= 0; i--) {
                x[i] /= c->factor[i * size + i];
                for (int j = 0; j < i; j++) x[j] -= x[i] * c->factor[i * size + j];
            }
            for (int i = 0; i <= last; i++) {
                int a = c->places[listed[i]];
                for (int j = 0; a < c->own && j <= last; j++)
                    c->form[a * near + c->places[listed[j]]] += scale * x[i] * x[j];
            }
        }
    }
}

/* Multiply `form` by the row's other columns, and store the [own] results in `pulls`. */
static void find_pulls(Chain *c, const double *row) {
    for (int a = 0; a < c->own; a++) {
        double sum = 0;
        for (int j = c->own; j < c->near_count; j++)
            sum += c->form[a * c->near_count + j] * row[c->near[j]];
        c->pulls[a] = sum;
    }
}

/* Add a row's products to the [own, width] `shift`, or subtract them. */
static void note_products(Chain *c, const double *restrict row, double sign) {
    Py_ssize_t width = c->model->width;
    for (int a = 0; a < c->own; a++) {
        double own = sign * row[c->near[a]], *restrict shift = c->shift + a * width;
        for (Py_ssize_t j = 0; own != 0 && j < width; j++) shift[j] += own * row[j];
    }
}

static void shift_moments(Chain *c, double sign) {
    const Model *m = c->model;
    for (Py_ssize_t view = 0; view < m->view_count; view++) {
        if (!m->holds[view * m->condition_count + c->condition]) continue;
        for (int a = 0; a < c->own; a++) {
            double *moments = moments_of(c, view), *own = moments + c->near[a] * m->width;
            for (Py_ssize_t j = 0; j < m->width; j++) own[j] += sign * c->shift[a * m->width + j];
        }
        for (int a = 0; a < c->own; a++) {
            double *moments = moments_of(c, view), *own = moments + c->near[a] * m->width;
            for (Py_ssize_t j = 0; j < m->width; j++) moments[j * m->width + c->near[a]] = own[j];
        }
    }
}

static void add_pieces(Chain *c, double sign, double *level, double *slope) {
    for (Piece *piece = c->pieces; piece < c->pieces + c->piece_count; piece++) {
        int head, size = list_columns(c->model, piece->members, piece->count, c->listed, &head);
        double value =
            log_scatter(c->model, moments_of(c, piece->view), c->listed, size, head, c->factor);
        *level += sign * piece->level * value, *slope += sign * piece->slope * value;
    }
}

static void set_label(Chain *c, int64_t row, int16_t state) {
    const Model *m = c->model;
    int16_t *code = c->codes + c->nodes[0] * m->rows + row;
    if (state == *code) return;
    for (Py_ssize_t t = 0; t < c->table_count; t++) {
        Live *live = c->tables[t];
        live->table.counts[live->index[row]]--;
        live->table.counts[live->index[row] += c->strides[t] * (state - *code)]++;
    }
    if (c->own) {
        const int64_t *indicators = m->state_columns + c->nodes[0] * m->most_states;
        double *columns = c->columns + row * m->width;
        note_products(c, columns, -1);
        if (indicators[*code] >= 0) columns[indicators[*code]] = 0;
        if (indicators[state] >= 0) columns[indicators[state]] = 1;
        note_products(c, columns, 1);
    }
    *code = state;
}

/* For each state, multiply the prior plus the other rows' count in its cell over the tables of each
   kind. Store the results in `products`, as [kinds, states]. */
static INLINED void multiply_counts(const Chain *c, int64_t row, int16_t old, Py_ssize_t states,
                                   int kinds, double *restrict products) {
    for (Py_ssize_t i = 0; i < kinds * states; i++) products[i] = 1;
    for (Py_ssize_t t = 0; t < c->table_count; t++) {
        const Table *table = &c->tables[t]->table;
        double *own = products + c->tables[t]->kind * states;
        int32_t stride = c->strides[t], cell = c->tables[t]->index[row] - stride * old;
        for (Py_ssize_t s = 0; s < states; s++, cell += stride)
            own[s] *= prior_at(c->model, table, cell) + (table->counts[cell] - (s == old));
        if (t % 16 < 15) continue;
        /* A variable with many children would overflow. */
        double total = 0, *divisors = products + states;
        for (Py_ssize_t s = 0; s < states; s++) total += products[s] /= divisors[s];
        for (Py_ssize_t s = 0; s < states; s++) products[s] /= total, divisors[s] = 1;
    }
}

/* Draw the batch's labels. Return the log Hastings ratio, and add the tables' part of the change to
   `slope`. */
static INLINED double draw_among(Chain *c, Py_ssize_t states, double *slope) {
    const Model *m = c->model;
    Py_ssize_t node = c->nodes[0];
    const int64_t *indicators = m->state_columns + node * m->most_states;
    double *weights = c->weights, *ratios = weights + KINDS * states, *energies = ratios + states;
    double log_ratio = 0, *logs = energies + states;
    int backwards = uniform(c) < 0.5, bridging = 0;
    for (Py_ssize_t t = 0; t < c->table_count; t++) bridging |= c->tables[t]->kind >= LEAVES;
    for (Py_ssize_t turn = 0; turn < c->row_count; turn++) {
        Py_ssize_t k = backwards ? c->row_count - 1 - turn : turn, row = c->rows[k];
        int16_t old = c->old_codes[k] = c->codes[node * m->rows + row], state = 0;
        multiply_counts(c, row, old, states, bridging ? KINDS : LEAVES, weights);
        for (Py_ssize_t s = 0; s < states; s++) {
            const double *of = weights + s;
            weights[s] /= of[states], ratios[s] = 1;
            if (!bridging) continue;
            double leaving = of[LEAVES * states] / of[(LEAVES + 1) * states];
            ratios[s] = of[ARRIVES * states] / (of[(ARRIVES + 1) * states] * leaving);
            weights[s] *= leaving;
        }
        if (c->piece_count || bridging) {
            double peak = -INFINITY, present = ratios[old];
            if (c->piece_count) find_pulls(c, c->columns + row * m->width);
            for (Py_ssize_t s = 0; s < states; s++) {
                int a = c->piece_count && indicators[s] >= 0 ? c->places[indicators[s]] : -1;
                energies[s] = a < 0 ? 0 : -c->pulls[a] - c->form[a * c->near_count + a] / 2;
                ratios[s] = bridging ? log(ratios[s] / present) : 0;
                logs[s] = energies[s] + c->along * ratios[s];
                peak = logs[s] > peak ? logs[s] : peak;
            }
            for (Py_ssize_t s = 0; s < states; s++) weights[s] *= exp(logs[s] - peak);
        }
        for (Py_ssize_t s = 1; s < states; s++) weights[s] += weights[s - 1];
        double goal = uniform(c) * weights[states - 1];
        for (Py_ssize_t s = 0; s + 1 < states; s++) state += weights[s] < goal;
        if (c->piece_count || bridging)
            log_ratio += energies[old] - energies[state], *slope += ratios[state];
        set_label(c, row, state);
    }
    return log_ratio;
}

/* With a known count of states, the compiler unrolls the loops. */
static double draw_labels(Chain *c, double *slope) {
    Py_ssize_t states = c->model->states[c->nodes[0]];
    if (states == 2) return draw_among(c, 2, slope);
    if (states == 3) return draw_among(c, 3, slope);
    return states == 4 ? draw_among(c, 4, slope) : draw_among(c, states, slope);
}

/* Return the log density of sinh(tail * z) / tail at `deviate`, up to a constant, where z is
   standard normal. */
static double log_heavy(double deviate, double tail) {
    if (tail == 0) return -deviate * deviate / 2;
    double scaled = tail * deviate, z = asinh(scaled) / tail;
    return -(z * z + log1p(scaled * scaled)) / 2;
}

/* Propose the batch's numbers, and return the log Hastings ratio. `factor` must hold the Cholesky
   factor of the form's own columns. */
static double draw_numbers(Chain *c, double tail) {
    int own = c->own;
    double log_ratio = 0, *x = c->vector, *factor = c->factor;
    for (Py_ssize_t k = 0; k < c->row_count; k++) {
        double *row = c->columns + c->rows[k] * c->model->width, *old = c->old_columns + k * own;
        find_pulls(c, row);
        for (int a = 0; a < own; a++) old[a] = row[c->near[a]];
        for (int a = 0; a < own; a++) {
            for (int b = 0; b < a; b++) c->pulls[a] -= factor[a * own + b] * c->pulls[b];
            double before = c->pulls[a] /= factor[a * own + a];
            for (int b = a; b < own; b++) before += factor[b * own + a] * old[b];
            double radius = sqrt(-2 * log(uniform(c)));
            double deviate = radius * cos(6.283185307179586 * uniform(c));
            deviate = tail ? sinh(tail * deviate) / tail : deviate;
            log_ratio += log_heavy(before, tail) - log_heavy(deviate, tail);
            x[a] = deviate - c->pulls[a];
        }
        note_products(c, row, -1);
        for (int a = own - 1; a >= 0; a--) {
            for (int b = a + 1; b < own; b++) x[a] -= factor[b * own + a] * x[b];
            row[c->near[a]] = x[a] /= factor[a * own + a];
        }
        note_products(c, row, 1);
    }
    return log_ratio;
}

/* Redraw the cells of one batch, and say whether the draws were accepted. */
static int redraw_batch(Chain *c, double tail) {
    const Model *m = c->model;
    int label = m->states[c->nodes[0]] > 0;
    double log_ratio = 0, slope = 0;
    find_near_columns(c);
    memset(c->shift, 0, c->own * m->width * sizeof(double));
    if (c->piece_count) linearise(c), add_pieces(c, -1, &log_ratio, &slope);
    if (!label) {
        for (int a = 0; a < c->own; a++)
            memcpy(c->factor + a * c->own, c->form + a * c->near_count, c->own * sizeof(double));
        if (!c->piece_count || !factorise(c->factor, c->own, LEAST_PIVOT)) return 0;
    }
    log_ratio += label ? draw_labels(c, &slope) : draw_numbers(c, tail);
    shift_moments(c, 1);
    add_pieces(c, 1, &log_ratio, &slope);
    if (!c->piece_count || c->settling || log(uniform(c)) < log_ratio)
        return c->change += slope, 1;
    shift_moments(c, -1);
    for (Py_ssize_t k = 0; k < c->row_count; k++) {
        if (label) set_label(c, c->rows[k], c->old_codes[k]);
        for (int a = 0; !label && a < c->own; a++)
            c->columns[c->rows[k] * m->width + c->near[a]] = c->old_columns[k * c->own + a];
    }
    return 0;
}

/* Copy a chain's cells into the scratch table, or back out of it. */
static void exchange_cells(Chain *c, int16_t *cells, double *latent, int into) {
    const Model *m = c->model;
    for (Py_ssize_t node = 0; node < m->nodes; node++) {
        Py_ssize_t start = m->column_starts[node], width = m->column_starts[node + 1] - start;
        for (int64_t cell = m->cell_starts[node]; cell < m->cell_starts[node + 1]; cell++) {
            int16_t *code = c->codes + node * m->rows + m->cell_rows[cell];
            double *columns = c->columns + m->cell_rows[cell] * m->width;
            if (m->states[node] == 0) {
                double *own = columns + start;
                memcpy(into ? own : latent, into ? latent : own, width * sizeof(double));
                latent += width;
            } else if (into) {
                int64_t indicator = m->state_columns[node * m->most_states + (*code = cells[cell])];
                for (Py_ssize_t k = start; k < start + width; k++) columns[k] = k == indicator;
            } else {
                cells[cell] = *code;
            }
        }
    }
}

/* Make one chain's sweeps between two graphs. `results` receives the annealing's log ratio and the
   accepted share of the cells. Return 0 if memory ran out. */
static int cross(Chain *c, const int64_t *terms, const double *signs, Py_ssize_t count,
                 int64_t sweeps, double *results) {
    const Model *m = c->model;
    int bridging = 0, done = 1;
    double tried = 0, taken = 0;
    memset(c->active, 0, m->nodes + 1);
    c->live_count = 0, c->change = 0;
    for (Py_ssize_t i = 0; i < count; i++, signs += 2) {
        int kind = (!signs[0] ? ARRIVES : !signs[1] ? LEAVES : STAYS) + (signs[0] + signs[1] < 0);
        if (signs[0] || signs[1])
            c->live[c->live_count++] = (Live){terms[i], signs[0], signs[1], kind};
        for (Py_ssize_t slot = 0; signs[0] != signs[1] && slot < m->set_width; slot++)
            bridging = c->active[m->members[terms[i] * m->set_width + slot]] = 1;
    }
    for (int64_t sweep = 1; done && sweep <= sweeps; sweep++) {
        int backwards = uniform(c) < 0.5;
        c->along = (double)sweep / (sweeps + 1);
        for (Py_ssize_t turn = 0; done && turn < m->batch_count; turn++) {
            Py_ssize_t batch = backwards ? m->batch_count - 1 - turn : turn;
            c->nodes = m->batch_nodes + m->node_starts[batch];
            c->node_count = m->node_starts[batch + 1] - m->node_starts[batch];
            c->rows = m->batch_rows + m->row_starts[batch];
            c->row_count = m->row_starts[batch + 1] - m->row_starts[batch];
            c->condition = m->conditions[c->rows[0]];
            int wanted = !bridging;
            for (Py_ssize_t i = 0; i < c->node_count; i++) wanted |= c->active[c->nodes[i]];
            if (!wanted || m->states[c->nodes[0]] == 1 || !(done = find_parts(c))) continue;
            tried += c->row_count, taken += c->row_count * redraw_batch(c, m->tails[batch]);
        }
        results[0] += c->change / (sweeps + 1);
    }
    results[1] = tried ? taken / tried : 1;
    for (Live *live = c->live; live < c->live + c->live_count; live++)
        close_table(&live->table), free(live->index);
    return done;
}

static void *reserve(void **held, int *count, Py_ssize_t bytes) {
    return held[(*count)++] = malloc(bytes + 1);
}

PyObject *redraw_cells(PyObject *module, PyObject *args) {
    Model model, *m = &model;
    Py_buffer arrays[MOST_ARRAYS], *b = arrays + 1 + MODEL_ARRAYS;
    const int64_t *sizes;
    int done = 1, held_count = 0, opened = open_model(args, 4, m, &sizes, arrays);
    if (!opened) return NULL;
    Py_BEGIN_ALLOW_THREADS
    Py_ssize_t count = sizes[1], wide = m->width * sizeof(double);
    const int64_t *terms = b[0].buf, *sweeps = b[2].buf, *seeds = b[3].buf;
    const double *signs = b[1].buf;
    int16_t *cells = b[4].buf;
    double *latent = b[5].buf, *moments = b[6].buf, *results = b[7].buf;
    void *held[MOST_ARRAYS];
    Chain c = {m, 0, (int)sizes[2]};
#define RESERVE(field, bytes) done &= (c.field = reserve(held, &held_count, bytes)) != NULL
    RESERVE(live, count * sizeof(Live)), RESERVE(tables, count * sizeof(Live *));
    RESERVE(pieces, count * (m->set_width + 1) * sizeof(Piece)), RESERVE(strides, count * 4);
    RESERVE(codes, m->nodes * m->rows * 2), RESERVE(old_codes, m->incomplete * 2);
    RESERVE(columns, m->incomplete * wide), RESERVE(old_columns, m->incomplete * wide);
    RESERVE(near, wide), RESERVE(places, wide), RESERVE(listed, wide), RESERVE(active, m->nodes + 1);
    RESERVE(products, m->width * wide), RESERVE(factor, m->width * wide), RESERVE(pulls, wide);
    RESERVE(form, m->width * wide), RESERVE(shift, m->width * wide), RESERVE(vector, 4 * wide);
    RESERVE(weights, (KINDS + 3) * m->most_states * sizeof(double));
    if (done) {
        memcpy(c.codes, m->codes, m->nodes * m->rows * 2);
        memcpy(c.columns, m->columns, m->incomplete * wide);
        memset(c.places, -1, wide);
    }
    for (Py_ssize_t i = 0; done && i < sizes[0]; i++) {
        if (sweeps[i] == 0) continue;
        c.random = (uint64_t)seeds[i], c.moments = moments + i * m->view_count * m->width * m->width;
        exchange_cells(&c, cells + i * m->cell_count, latent + i * m->latent_count, 1);
        done = cross(&c, terms + i * count, signs + 2 * i * count, count, sweeps[i], results + 2 * i);
        exchange_cells(&c, cells + i * m->cell_count, latent + i * m->latent_count, 0);
    }
    while (held_count) free(held[--held_count]);
    Py_END_ALLOW_THREADS
    return close_model(arrays, opened, done);
}
