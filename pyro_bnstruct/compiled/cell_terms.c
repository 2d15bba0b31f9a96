/* Evaluates the function F of scores/sets.py on each chain's own values of the missing cells. */

#include "cells.h"

int open_model(PyObject *args, int written, Model *m, const int64_t **more, Py_buffer *b) {
    Py_ssize_t count = PyTuple_Size(args);
    for (Py_ssize_t i = 0; i < count; i++) {
        int flags = i < count - written ? PyBUF_SIMPLE : PyBUF_WRITABLE;
        if (PyObject_GetBuffer(PyTuple_GetItem(args, i), b + i, flags) < 0) {
            while (i--) PyBuffer_Release(b + i);
            return 0;
        }
    }
    const int64_t *s = b[0].buf;
    *m = (Model){s[0],      s[1],      s[2],      s[3],      s[4],      s[5],      s[6],
                 s[7],      s[8],      s[9],      s[10],     b[1].buf,  b[2].buf,  b[3].buf,
                 b[4].buf,  b[5].buf,  b[6].buf,  b[7].buf,  b[8].buf,  b[9].buf,  b[10].buf,
                 b[11].buf, b[12].buf, b[13].buf, b[14].buf, b[15].buf, b[16].buf, b[17].buf,
                 b[18].buf, b[19].buf};
    *more = s + MODEL_SIZES;
    return (int)count;
}

PyObject *close_model(Py_buffer *arrays, int count, int had_memory) {
    while (count--) PyBuffer_Release(arrays + count);
    return had_memory ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

int open_table(const Model *model, int64_t term, Table *table) {
    const int16_t *members = model->members + term * model->set_width;
    table->size = 0, table->cell_count = 1;
    int even = 1;
    table->mass = model->coefficients[term * COEFFICIENTS + MASS];
    for (Py_ssize_t i = 0; i < model->set_width && members[i] < model->nodes; i++)
        if (model->states[members[i]] > 1) {
            const double *shares = model->shares + members[i] * model->most_states;
            for (int64_t s = 1; s < model->states[members[i]]; s++) even &= shares[s] == shares[0];
            table->nodes[table->size] = members[i];
            table->strides[table->size++] = table->cell_count;
            table->cell_count *= (int32_t)model->states[members[i]];
        }
    table->even = table->mass / table->cell_count;
    table->counts = calloc(table->cell_count, sizeof(int32_t));
    table->priors = even ? NULL : calloc(table->cell_count, sizeof(double));
    return table->counts && (even || table->priors);
}

void close_table(Table *table) { free(table->counts), free(table->priors); }

double cell_prior(const Model *model, const Table *table, int32_t cell) {
    double prior = table->mass;
    for (int i = 0; i < table->size; i++) {
        int32_t states = (int32_t)model->states[table->nodes[i]];
        prior *= model->shares[table->nodes[i] * model->most_states + cell % states];
        cell /= states;
    }
    return prior;
}

void index_rows(const Model *model, const Table *table, const int16_t *codes, int32_t *index) {
    Py_ssize_t rows = model->rows;
    memset(index, 0, rows * sizeof(int32_t));
    for (int i = 0; i < table->size; i++) {
        const int16_t *own = codes + table->nodes[i] * rows;
        int32_t stride = table->strides[i];
        for (Py_ssize_t row = 0; row < rows; row++) index[row] += stride * own[row];
    }
}

int list_columns(const Model *model, const int16_t *members, Py_ssize_t count, int *columns,
                 int *head) {
    int size = 0;
    columns[size++] = 0;
    for (int numbers = 0; numbers < 2; numbers++) {
        *head = size;
        for (Py_ssize_t i = 0; i < count && members[i] < model->nodes; i++) {
            const int64_t *span = model->column_starts + members[i];
            if ((model->states[members[i]] == 0) != numbers) continue;
            for (int64_t column = span[0]; column < span[1]; column++) columns[size++] = (int)column;
        }
    }
    return size;
}

/* Each column is copied above the diagonal, so that every inner loop runs along a row. */
int factorise(double *matrix, int size, double floor) {
    int positive = 1;
    for (int j = 0; j < size; j++) {
        double *restrict pivot = matrix + j * size;
        positive &= pivot[j] > floor;
        pivot[j] = sqrt(pivot[j] > floor ? pivot[j] : floor);
        double scale = 1 / pivot[j];
        for (int i = j + 1; i < size; i++) pivot[i] = matrix[i * size + j] *= scale;
        for (int i = j + 1; i < size; i++) {
            double *restrict row = matrix + i * size, own = pivot[i];
            for (int k = j + 1; k <= i; k++) row[k] -= own * pivot[k];
        }
    }
    return positive;
}

/* A sum of logarithms, kept partly as a product so that few logarithms are taken. */
typedef struct { double sum, product; } Logs;

static inline void multiply(Logs *logs, double factor) {
    logs->product *= factor;
    if (logs->product > 1e150 || logs->product < 1e-150)
        logs->sum += log(logs->product), logs->product = 1;
}

double log_scatter(const Model *model, const double *moments, const int *columns, int size,
                   int head, double *factor) {
    for (int i = 0; i < size; i++)
        for (int j = 0; j <= i; j++)
            factor[i * size + j] = moments[columns[i] * model->width + columns[j]];
    factorise(factor, size, LEAST_PIVOT * moments[0]);
    Logs logs = {0, 1};
    for (int i = head; i < size; i++) multiply(&logs, factor[i * size + i]);
    return 2 * (logs.sum + log(logs.product));
}

/* Stirling's series, which is good to 1e-11 from 8 on. The constant is left out. */
static inline double stirling(double x) {
    double r = 1 / x, s = r * r;
    return (x - 0.5) * log(x) - x + r * (1. / 12 - s * (1. / 360 - s * (1. / 1260 - s / 1680)));
}

/* Add lgamma(prior + count) - lgamma(prior). `known` caches the last prior and its Stirling
   term. */
static inline void add_rising(Logs *logs, double prior, int32_t count, double *known) {
    double product = 1;
    for (int i = 0; i < count && i < 8; i++) product *= prior + i;
    multiply(logs, product);
    if (count <= 8) return;
    if (known[0] != prior) known[0] = prior, known[1] = stirling(prior + 8);
    logs->sum += stirling(prior + count) - known[1];
}

typedef struct {
    Py_ssize_t count;
    const int16_t *cells;
    const double *moments;
    double *values, *factor, *alone;
    int32_t *index, *slots, *places, *bases, *own, *fixed;
    int *columns;
    Determinants determinants;
} Job;

/* Add each missing cell's state, times its stride, to the entry of `index` that `places` names. */
#define ADD_CELLS(index, places)                                                         \
    for (int i = 0; i < table->size; i++) {                                              \
        const int64_t *span = m->cell_starts + table->nodes[i];                          \
        int32_t stride = table->strides[i];                                              \
        for (int64_t k = span[0], end = span[1]; k < end; k++) index[places[k]] += stride * cells[k]; \
    }

/* Return the Dirichlet evidence of the table cells that `listed` names, or else of the first
   `count`, and reset their counts to 0. */
static double evidence(const Model *m, Table *table, const int32_t *listed, Py_ssize_t count) {
    Logs logs = {0, 1};
    double known[2] = {0};
    for (Py_ssize_t i = 0; i < count; i++) {
        int32_t cell = listed ? listed[i] : (int32_t)i;
        if (table->counts[cell]) add_rising(&logs, prior_at(m, table, cell), table->counts[cell], known);
        table->counts[cell] = 0;
    }
    return logs.sum + log(logs.product);
}

static double count_for_one(const Model *m, const Job *job, Table *table, const int32_t *counts,
                            const int16_t *cells) {
    int32_t *restrict index = job->index, *restrict sums = table->counts;
    index_rows(m, table, m->codes, index);
    ADD_CELLS(index, m->cell_rows)
    for (Py_ssize_t row = 0, rows = m->rows; row < rows; row++) sums[index[row]] += counts[row];
    int sparse = table->cell_count > m->rows;
    return evidence(m, table, sparse ? index : NULL, sparse ? m->rows : table->cell_count);
}

/* Evaluate a small table for all chains. The rows in which none of its labels is missing are
   counted only once. */
static void count_for_all(const Model *m, const Job *job, Table *table, const int32_t *counts,
                          Py_ssize_t chains, double *values) {
    int32_t *restrict own = job->own, *restrict sums = table->counts, *slots = job->slots;
    index_rows(m, table, m->codes, job->index);
    /* Slot 0 takes the cells that lie outside the view. */
    int32_t varying = 1;
    for (int i = 0; i < table->size; i++) {
        const int64_t *span = m->cell_starts + table->nodes[i];
        for (int64_t cell = span[0]; cell < span[1]; cell++) {
            int64_t row = m->cell_rows[cell];
            if (!slots[row] && counts[row]) job->bases[slots[row] = varying++] = job->index[row];
            job->places[cell] = slots[row];
        }
    }
    memset(job->fixed, 0, table->cell_count * sizeof(int32_t));
    for (Py_ssize_t row = 0; row < m->rows; row++)
        job->fixed[job->index[row]] += counts[row] * !slots[row], slots[row] = 0;

    for (Py_ssize_t chain = 0; chain < chains; chain++) {
        const int16_t *cells = job->cells + chain * m->cell_count;
        memcpy(own, job->bases, varying * sizeof(int32_t));
        memcpy(sums, job->fixed, table->cell_count * sizeof(int32_t));
        ADD_CELLS(own, job->places)
        for (int32_t slot = 1; slot < varying; slot++) sums[own[slot]]++;
        values[chain * job->count] += evidence(m, table, NULL, table->cell_count);
    }
}

static int add_table(const Model *m, const Job *job, int64_t term, Py_ssize_t place,
                     Py_ssize_t first, Py_ssize_t last) {
    const int32_t *counts = m->counts + m->views[term] * m->rows;
    Table table;
    int done = open_table(m, term, &table);
    if (done && last - first > 1 && table.cell_count <= m->rows)
        count_for_all(m, job, &table, counts, last, job->values + place);
    else
        for (Py_ssize_t chain = first; done && chain < last; chain++)
            job->values[chain * job->count + place] +=
                count_for_one(m, job, &table, counts, job->cells + chain * m->cell_count);
    close_table(&table);
    return done;
}

static int add_scatters(const Model *m, Job *job, int64_t term, Py_ssize_t place,
                        Py_ssize_t chain) {
    const int16_t *members = m->members + term * m->set_width;
    const double *of = m->coefficients + term * COEFFICIENTS;
    Py_ssize_t view = chain * m->view_count + m->views[term];
    const double *moments = job->moments + view * m->width * m->width;
    int head, size = list_columns(m, members, m->set_width, job->columns, &head);
    double *value = job->values + chain * job->count + place;
    Request request = {moments, value, of[JOINT], LEAST_PIVOT * moments[0], head};
    int done = add_determinant(&job->determinants, request, job->columns, size);
    for (Py_ssize_t i = 0; of[APART] && i < m->set_width && members[i] < m->nodes; i++) {
        double *alone = job->alone + view * m->nodes + members[i];
        if (*alone == 0 && m->states[members[i]] == 0) {
            size = list_columns(m, members + i, 1, job->columns, &head);
            *alone = log_scatter(m, moments, job->columns, size, head, job->factor);
        }
        *value += of[APART] * *alone;
    }
    return done;
}

/* The terms are the same for all chains if `shared`. A term of -1 is left at 0. */
static int evaluate(const Model *m, Job *job, const int64_t *terms, Py_ssize_t chains, int shared) {
    Py_ssize_t rows = m->rows + 1, squares = m->width * m->width;
    job->factor = calloc(squares + chains * m->view_count * m->nodes, sizeof(double));
    job->index = calloc(5 * rows + m->cell_count + m->width, sizeof(int32_t));
    job->determinants = open_determinants(m->width);
    int done = job->factor && job->index;
    if (done) {
        job->alone = job->factor + squares, job->slots = job->index + rows;
        job->bases = job->slots + rows, job->own = job->bases + rows, job->fixed = job->own + rows;
        job->places = job->fixed + rows;
        job->columns = (int *)job->places + m->cell_count;
    }
    for (Py_ssize_t first = 0, last; done && first < chains; first = last) {
        last = shared ? chains : first + 1;
        for (Py_ssize_t place = 0; done && place < job->count; place++) {
            int64_t term = terms[first * job->count + place];
            if (term < 0) continue;
            const double *of = m->coefficients + term * COEFFICIENTS;
            if (of[MASS]) done = add_table(m, job, term, place, first, last);
            for (Py_ssize_t chain = first; chain < last; chain++) {
                job->values[chain * job->count + place] += of[CONSTANT];
                if (of[JOINT]) done = done && add_scatters(m, job, term, place, chain);
            }
        }
    }
    close_determinants(&job->determinants);
    free(job->factor), free(job->index);
    return done;
}

PyObject *term_values(PyObject *module, PyObject *args) {
    Model model;
    Py_buffer arrays[MOST_ARRAYS], *b = arrays + 1 + MODEL_ARRAYS;
    const int64_t *sizes;
    int done, count = open_model(args, 1, &model, &sizes, arrays);
    if (!count) return NULL;
    Job job = {sizes[1], b[1].buf, b[2].buf, b[3].buf};
    Py_BEGIN_ALLOW_THREADS
    done = evaluate(&model, &job, b[0].buf, sizes[0], (int)sizes[2]);
    Py_END_ALLOW_THREADS
    return close_model(arrays, count, done);
}
