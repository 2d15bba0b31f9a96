#include "loops.h"

static PyMethodDef methods[] = {
    {"log_determinants", log_determinants, METH_VARARGS, NULL},
    {"resample_blocks", resample_blocks, METH_VARARGS, NULL},
    {"relocate_each", relocate_each, METH_VARARGS, NULL},
    {"draw_node_parents", draw_node_parents, METH_VARARGS, NULL},
    {"term_values", term_values, METH_VARARGS, NULL},
    {"redraw_cells", redraw_cells, METH_VARARGS, NULL},
    {NULL},
};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_loops", NULL, 0, methods};

PyMODINIT_FUNC PyInit__loops(void) { return PyModule_Create(&definition); }
