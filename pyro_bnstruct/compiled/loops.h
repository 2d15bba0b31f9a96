#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef _MSC_VER
#include <intrin.h>
#define restrict __restrict
#define lowest_bit(word) ((int)_tzcnt_u64(word))
#else
#define lowest_bit(word) __builtin_ctzll(word)
#endif

/* A weight this far below another is lost in rounding. */
#define NEGLIGIBLE_NATS 40.0

enum { LANES = 8 };

/* Asks that `weight` times a log determinant be added to `total`. It is that of some columns of
   `matrix` after regression on the first `head` of them, and no pivot counts as less than `floor`. */
typedef struct { const double *matrix; double *total, weight, floor; int head; } Request;
typedef struct { int count, *columns; Request requests[LANES]; } Queue;
typedef struct { Py_ssize_t width, largest; Queue *queues; double *scratch; } Determinants;

/* The totals are complete only after closing. Adding returns 0 if memory ran out. */
Determinants open_determinants(Py_ssize_t width);
int add_determinant(Determinants *all, Request request, const int *columns, int size);
void close_determinants(Determinants *all);

PyObject *log_determinants(PyObject *module, PyObject *args);
PyObject *resample_blocks(PyObject *module, PyObject *args);
PyObject *relocate_each(PyObject *module, PyObject *args);
PyObject *draw_node_parents(PyObject *module, PyObject *args);
PyObject *term_values(PyObject *module, PyObject *args);
PyObject *redraw_cells(PyObject *module, PyObject *args);
