/* The kernels that are mostly matrix products. A file includes this for one kind of processor, and names the table. */
#include "dense.h"
#include "lstm.h"
#include "pooled_conv.h"
#include "whitened_adam.h"

#define LAYERS                                                                     \
    {lstm_saved_width, lstm_forward, lstm_backward, dense_forward, dense_backward, \
     conv_forward, conv_backward, adam_step, follow_covariance}
