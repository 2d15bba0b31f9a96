#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* A weight this far below another is lost in rounding. */
#define NEGLIGIBLE_NATS 40.0

PyObject *resample_blocks(PyObject *module, PyObject *args);
PyObject *relocate_each(PyObject *module, PyObject *args);
PyObject *draw_node_parents(PyObject *module, PyObject *args);
PyObject *term_values(PyObject *module, PyObject *args);
PyObject *redraw_cells(PyObject *module, PyObject *args);
