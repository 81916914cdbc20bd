/* For any width of vector. The file that includes this one supplies `Vec` and `within`. */

/* A minimax fit on 0..7, within 2e-6 everywhere, as Tesseract's own tables are. It never reaches 1. */
INLINE Vec tanh_of(Vec x) {
    x = within(x, 7.0f);
    Vec z = x * x;
    Vec above = ((z * 3.99358964e-6f + 2.29264181e-3f) * z + 0.123216683f) * z + 1.0f;
    Vec below = ((z * 1.43933153e-4f + 2.11497254e-2f) * z + 0.456543304f) * z + 1.0f;
    return x * above / below;
}

INLINE Vec sigmoid(Vec x) { return 0.5f * tanh_of(0.5f * x) + 0.5f; }
