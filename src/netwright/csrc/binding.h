/* A kernel's Python face: a table of methods in NAME_binding.c, which module.c lists.
 * Arrays arrive as addresses from the callers, who allocate and check them all. */
#pragma once

#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <string.h>

static inline int address(PyObject *number, void *pointer) {
    void *value = PyLong_AsVoidPtr(number);
    memcpy(pointer, &value, sizeof value);
    return !PyErr_Occurred();
}

/* Releasing the interpreter's lock is what lets one process train on every core. */
#define RETURN_AFTER(call)                                \
    int status;                                           \
    Py_BEGIN_ALLOW_THREADS status = call;                 \
    Py_END_ALLOW_THREADS                                  \
    return status ? PyErr_NoMemory() : Py_NewRef(Py_None)

/* For a kernel that takes a struct, as a tuple, and then `count` arrays, which the rest passes on from `a`. */
#define WRAP(kernel, Struct, parse, count, ...)                                               \
    static PyObject *py_##kernel(PyObject *self, PyObject *args) {                            \
        Struct settings;                                                                      \
        void *a[count];                                                                       \
        if (PyTuple_Size(args) != 1 + count) return PyErr_BadArgument(), NULL;                \
        if (!parse(PyTuple_GetItem(args, 0), &settings)) return NULL;                         \
        for (int i = 0; i < count; i++)                                                       \
            if (!address(PyTuple_GetItem(args, 1 + i), a + i)) return NULL;                   \
        RETURN_AFTER(kernel(&settings, __VA_ARGS__));                                         \
    }

#define METHOD(name) {#name, py_##name, METH_VARARGS, NULL}
