"""out += left @ right, in float64 and in float32. `products.h` explains the arguments."""

cdef extern from "products.h" nogil:
    void add_product "fb_add_product"(
        double* out, Py_ssize_t out_step, const double* left, Py_ssize_t left_step, Py_ssize_t depth_step,
        const double* right, Py_ssize_t right_step, Py_ssize_t n_rows, Py_ssize_t depth, Py_ssize_t width)
    void add_short_product "fb_add_short_product"(
        float* out, Py_ssize_t out_step, const float* left, Py_ssize_t left_step, Py_ssize_t depth_step,
        const float* right, Py_ssize_t right_step, Py_ssize_t n_rows, Py_ssize_t depth, Py_ssize_t width)
