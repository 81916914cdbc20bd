"""The originals' command lines. Each only translates arguments and calls a job."""

# Each tool's module here, and the function in it that takes the tool's name and arguments and gives the exit status.
TOOLS = {
    "lstmtraining": ("lstm_tools", "lstmtraining"),
    "lstmeval": ("lstm_tools", "lstmeval"),
    "nnet-initialize": ("nnet_models", "initialize"),
    "nnet-info": ("nnet_models", "info"),
    "nnet-copy": ("nnet_models", "copy"),
    "nnet-concat": ("nnet_models", "concat"),
    "nnet-forward": ("nnet_forward", "forward"),
    "nnet-train-frmshuff": ("nnet_train", "frmshuff"),
    "nnet-train-fsmn-streams": ("nnet_train", "fsmn_streams"),
    "nnet-train-perutt": ("nnet_train", "perutt"),
    "nnet-train-multistream": ("nnet_train", "multistream"),
    "nnet-train-multistream-perutt": ("nnet_train", "multistream_perutt"),
    "caffe": ("caffe", "main"),
    "convert_imageset": ("caffe_tools", "main"),
    "compute_image_mean": ("caffe_tools", "main"),
    "extract_features": ("caffe_tools", "main"),
    "sample_nmt": ("sample_nmt", "main"),
    "tesseract": ("tesseract", "main"),
}
# It would shadow the real one, which tesstrain needs to make .lstmf files.
ON_REQUEST = "tesseract"
TESSERACT_VERSION = "5.3.0"  # the one imitated: callers parse it, to learn which options exist
