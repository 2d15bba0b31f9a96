/* Declarations that the loops over missing cells share. gaps/layout.py, batches.py and terms.py
   describe the arrays, and cells.py lists them in this order. */

#include "loops.h"

#ifdef _MSC_VER
#define INLINED __forceinline
#else
#define INLINED inline __attribute__((always_inline))
#endif

enum { MASS, JOINT, APART, CONSTANT, COEFFICIENTS };

typedef struct {
    Py_ssize_t nodes, rows, incomplete, width, most_states, view_count, condition_count;
    Py_ssize_t cell_count, latent_count, batch_count, set_width;
    const int32_t *counts;
    const double *shares, *columns, *tails, *coefficients;
    const int64_t *states, *column_starts, *state_columns, *conditions;
    const int64_t *cell_starts, *cell_rows;
    const int64_t *node_starts, *batch_nodes, *row_starts, *batch_rows, *views;
    const int16_t *codes, *members;
    const uint8_t *holds;
} Model;

enum { MODEL_SIZES = 11, MODEL_ARRAYS = 19, MOST_ARRAYS = 32, MOST_LABELS = 32 };

/* A term's contingency table. Every cell has the prior count `even`, or else its own in `priors`,
   which is computed on first use. */
typedef struct {
    int size, nodes[MOST_LABELS];
    int32_t strides[MOST_LABELS], cell_count, *counts;
    double mass, even, *priors;
} Table;

/* Acquire all the arrays, the last `written` of them for writing. Return their number, or 0 on
   error. */
int open_model(PyObject *args, int written, Model *model, const int64_t **more, Py_buffer *arrays);
PyObject *close_model(Py_buffer *arrays, int count, int had_memory);

/* Allocate a term's table. Return 0 if memory ran out. */
int open_table(const Model *model, int64_t term, Table *table);
void close_table(Table *table);
double cell_prior(const Model *model, const Table *table, int32_t cell);
void index_rows(const Model *model, const Table *table, const int16_t *codes, int32_t *index);

static inline double prior_at(const Model *model, const Table *table, int32_t cell) {
    if (!table->priors) return table->even;
    if (table->priors[cell] == 0) table->priors[cell] = cell_prior(model, table, cell);
    return table->priors[cell];
}

/* List the constant column, the labels' columns, and from `head` on the numbers'. Return how many
   there are. */
int list_columns(const Model *model, const int16_t *members, Py_ssize_t count, int *columns,
                 int *head);
/* Compute the lower Cholesky factor in place. Say whether every pivot was above the floor. */
int factorise(double *matrix, int size, double floor);
/* Return the log determinant G (see scores/sets.py) of some columns. `factor` is scratch space. */
double log_scatter(const Model *model, const double *moments, const int *columns, int size,
                   int head, double *factor);

/* The floor on a pivot, per row of data. It is a tenth of the default score's ridge, so it only
   catches rounding. */
#define LEAST_PIVOT 1e-11
