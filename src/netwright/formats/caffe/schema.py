"""Caffe's protobuf messages, built from a table of their fields.

A field is `number name type`, with `*` after a repeated type and `=default`. Forks disagree on the numbers of their
own fields, so those have numbers from 9000 on, which no fork reads.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Message = Any  # the classes are made at run time

V1_TYPES = {
    0: ("NONE", ""), 1: ("ACCURACY", "Accuracy"), 2: ("BNLL", "BNLL"), 3: ("CONCAT", "Concat"),
    4: ("CONVOLUTION", "Convolution"), 5: ("DATA", "Data"), 6: ("DROPOUT", "Dropout"),
    7: ("EUCLIDEAN_LOSS", "EuclideanLoss"), 8: ("FLATTEN", "Flatten"), 9: ("HDF5_DATA", "HDF5Data"),
    10: ("HDF5_OUTPUT", "HDF5Output"), 11: ("IM2COL", "Im2col"), 12: ("IMAGE_DATA", "ImageData"),
    13: ("INFOGAIN_LOSS", "InfogainLoss"), 14: ("INNER_PRODUCT", "InnerProduct"), 15: ("LRN", "LRN"),
    16: ("MULTINOMIAL_LOGISTIC_LOSS", "MultinomialLogisticLoss"), 17: ("POOLING", "Pooling"), 18: ("RELU", "ReLU"),
    19: ("SIGMOID", "Sigmoid"), 20: ("SOFTMAX", "Softmax"), 21: ("SOFTMAX_LOSS", "SoftmaxWithLoss"),
    22: ("SPLIT", "Split"), 23: ("TANH", "TanH"), 24: ("WINDOW_DATA", "WindowData"), 25: ("ELTWISE", "Eltwise"),
    26: ("POWER", "Power"), 27: ("SIGMOID_CROSS_ENTROPY_LOSS", "SigmoidCrossEntropyLoss"),
    28: ("HINGE_LOSS", "HingeLoss"), 29: ("MEMORY_DATA", "MemoryData"), 30: ("ARGMAX", "ArgMax"),
    31: ("THRESHOLD", "Threshold"), 32: ("DUMMY_DATA", "DummyData"), 33: ("SLICE", "Slice"), 34: ("MVN", "MVN"),
    35: ("ABSVAL", "AbsVal"), 36: ("SILENCE", "Silence"), 37: ("CONTRASTIVE_LOSS", "ContrastiveLoss"),
    38: ("EXP", "Exp"), 39: ("DECONVOLUTION", "Deconvolution"),
}  # fmt: skip

# The names of each enum's values, which count from 0. A dash leaves a number out.
_ENUMS = {
    "Phase": "TRAIN TEST",
    "VarianceNorm": "FAN_IN FAN_OUT AVERAGE",
    "SnapshotFormat": "HDF5 BINARYPROTO",
    "SolverMode": "CPU GPU",
    "SolverType": "SGD NESTEROV ADAGRAD RMSPROP ADADELTA ADAM",
    "DimCheckMode": "STRICT PERMISSIVE",
    "NormalizationMode": "FULL VALID BATCH_SIZE NONE",
    "Engine": "DEFAULT CAFFE CUDNN",
    "DB": "LEVELDB LMDB",
    "EltwiseOp": "PROD SUM MAX",
    "Norm": "- L1 L2",
    "NormRegion": "ACROSS_CHANNELS WITHIN_CHANNEL",
    "PoolMethod": "MAX AVE STOCHASTIC",
    "RoundMode": "CEIL FLOOR",
    "ReductionOp": "- SUM ASUM SUMSQ MEAN",
    "CodeType": "- CORNER CENTER_SIZE CORNER_SIZE",
    "BNMode": "LEARN INFERENCE",
    "LabelType": "NONE IMAGE PIXEL",
    "AccuracyMetric": "PixelAccuracy ClassAccuracy PixelIOU",
    "LayerType": " ".join(name for name, _ in V1_TYPES.values()),
}

_OLD_TRANSFORM = "2 scale float=1, 3 mean_file string, 5 crop_size uint32, 6 mirror bool"
_ND_WINDOW = "9001 kernel_shape BlobShape, 9002 stride_shape BlobShape, 9003 pad_shape BlobShape"
_BASE = "1 base float=-1, 2 scale float=1, 3 shift float"

# A layer's block of settings: its message, its number in a layer and in a V1 layer, and its fields.
_BLOCKS = {
    "transform": ("Transformation", 100, 36, """1 scale float=1, 2 mirror bool, 3 crop_size uint32, 4 mean_file string,
        5 mean_value float*, 6 force_color bool, 7 force_gray bool, 9001 scale_factors float*,
        9002 crop_width uint32, 9003 crop_height uint32"""),
    "loss": ("Loss", 101, 42, """1 ignore_label int32, 2 normalize bool, 3 normalization NormalizationMode=VALID,
        9001 weight_by_label_freqs bool, 9002 class_weighting float*"""),
    "accuracy": ("Accuracy", 102, 27, "1 top_k uint32=1, 2 axis int32=1, 3 ignore_label int32"),
    "argmax": ("ArgMax", 103, 23, "1 out_max_val bool, 2 top_k uint32=1, 3 axis int32"),
    "concat": ("Concat", 104, 9, "1 concat_dim uint32=1, 2 axis int32=1"),
    "contrastive_loss": ("ContrastiveLoss", 105, 40, "1 margin float=1, 2 legacy_version bool"),
    "convolution": ("Convolution", 106, 10, f"""1 num_output uint32, 2 bias_term bool=true, 3 pad uint32*,
        4 kernel_size uint32*, 5 group uint32=1, 6 stride uint32*, 7 weight_filler FillerParameter,
        8 bias_filler FillerParameter, 9 pad_h uint32, 10 pad_w uint32, 11 kernel_h uint32, 12 kernel_w uint32,
        13 stride_h uint32, 14 stride_w uint32, 15 engine Engine, 16 axis int32=1, 17 force_nd_im2col bool,
        18 dilation uint32*, {_ND_WINDOW}"""),
    "data": ("Data", 107, 11, f"""1 source string, {_OLD_TRANSFORM}, 4 batch_size uint32, 7 rand_skip uint32,
        8 backend DB, 9 force_encoded_color bool, 10 prefetch uint32=4"""),
    "dropout": ("Dropout", 108, 12, """1 dropout_ratio float=0.5, 9001 sample_weights_test bool,
        9002 scale_train bool=true"""),
    "dummy_data": ("DummyData", 109, 26, """1 data_filler FillerParameter*, 2 num uint32*, 3 channels uint32*,
        4 height uint32*, 5 width uint32*, 6 shape BlobShape*"""),
    "eltwise": ("Eltwise", 110, 24, "1 operation EltwiseOp=SUM, 2 coeff float*, 3 stable_prod_grad bool=true"),
    "exp": ("Exp", 111, 41, _BASE),
    "hdf5_data": ("HDF5Data", 112, 13, "1 source string, 2 batch_size uint32, 3 shuffle bool"),
    "hdf5_output": ("HDF5Output", 113, 14, "1 file_name string"),
    "hinge_loss": ("HingeLoss", 114, 29, "1 norm Norm"),
    "image_data": ("ImageData", 115, 15, f"""1 source string, {_OLD_TRANSFORM}, 4 batch_size uint32=1,
        7 rand_skip uint32, 8 shuffle bool, 9 new_height uint32, 10 new_width uint32, 11 is_color bool=true,
        12 root_folder string, 9001 ignore_label int32=255, 9002 label_type LabelType=IMAGE"""),
    "infogain_loss": ("InfogainLoss", 116, 16, "1 source string, 2 axis int32=1"),
    "inner_product": ("InnerProduct", 117, 17, """1 num_output uint32, 2 bias_term bool=true,
        3 weight_filler FillerParameter, 4 bias_filler FillerParameter, 5 axis int32=1, 6 transpose bool"""),
    "lrn": ("LRN", 118, 18, """1 local_size uint32=5, 2 alpha float=1, 3 beta float=0.75, 4 norm_region NormRegion,
        5 k float=1, 6 engine Engine"""),
    "memory_data": ("MemoryData", 119, 22, "1 batch_size uint32, 2 channels uint32, 3 height uint32, 4 width uint32"),
    "mvn": ("MVN", 120, 34, "1 normalize_variance bool=true, 2 across_channels bool, 3 eps float=1e-9"),
    "pooling": ("Pooling", 121, 19, f"""1 pool PoolMethod, 2 kernel_size uint32*, 3 stride uint32*, 4 pad uint32*,
        5 kernel_h uint32, 6 kernel_w uint32, 7 stride_h uint32, 8 stride_w uint32, 9 pad_h uint32, 10 pad_w uint32,
        11 engine Engine, 12 global_pooling bool, 13 round_mode RoundMode, {_ND_WINDOW}, 9004 ceil_mode bool=true"""),
    "power": ("Power", 122, 21, "1 power float=1, 2 scale float=1, 3 shift float"),
    "relu": ("ReLU", 123, 30, "1 negative_slope float, 2 engine Engine"),
    "sigmoid": ("Sigmoid", 124, 38, "1 engine Engine"),
    "softmax": ("Softmax", 125, 39, "1 engine Engine, 2 axis int32=1"),
    "slice": ("Slice", 126, 31, "1 slice_dim uint32=1, 2 slice_point uint32*, 3 axis int32=1"),
    "tanh": ("TanH", 127, 37, "1 engine Engine"),
    "threshold": ("Threshold", 128, 25, "1 threshold float"),
    "window_data": ("WindowData", 129, 20, f"""1 source string, {_OLD_TRANSFORM}, 4 batch_size uint32,
        7 fg_threshold float=0.5, 8 bg_threshold float=0.5, 9 fg_fraction float=0.25, 10 context_pad uint32,
        11 crop_mode string=warp, 12 cache_images bool, 13 root_folder string"""),
    "python": ("Python", 130, 0, "1 module string, 2 layer string, 3 param_str string, 4 share_in_parallel bool"),
    "prelu": ("PReLU", 131, 0, "1 filler FillerParameter, 2 channel_shared bool"),
    "spp": ("SPP", 132, 0, "1 pyramid_height uint32, 2 pool PoolMethod, 6 engine Engine"),
    "reshape": ("Reshape", 133, 0, "1 shape BlobShape, 2 axis int32, 3 num_axes int32=-1"),
    "log": ("Log", 134, 0, _BASE),
    "flatten": ("Flatten", 135, 0, "1 axis int32=1, 2 end_axis int32=-1"),
    "reduction": ("Reduction", 136, 0, "1 operation ReductionOp, 2 axis int32, 3 coeff float=1"),
    "embed": ("Embed", 137, 0, """1 num_output uint32, 2 input_dim uint32, 3 bias_term bool=true,
        4 weight_filler FillerParameter, 5 bias_filler FillerParameter"""),
    "tile": ("Tile", 138, 0, "1 axis int32=1, 2 tiles int32"),
    "batch_norm": ("BatchNorm", 139, 0, """1 use_global_stats bool, 2 moving_average_fraction float=0.999,
        3 eps float=1e-5"""),
    "elu": ("ELU", 140, 0, "1 alpha float=1"),
    "bias": ("Bias", 141, 0, "1 axis int32=1, 2 num_axes int32=1, 3 filler FillerParameter"),
    "scale": ("Scale", 142, 0, """1 axis int32=1, 2 num_axes int32=1, 3 filler FillerParameter, 4 bias_term bool,
        5 bias_filler FillerParameter"""),
    "input": ("Input", 143, 0, "1 shape BlobShape*"),
    "crop": ("Crop", 144, 0, "1 axis int32=2, 2 offset uint32*"),
    "parameter": ("Parameter", 145, 0, "1 shape BlobShape"),
    "recurrent": ("Recurrent", 146, 0, """1 num_output uint32, 2 weight_filler FillerParameter,
        3 bias_filler FillerParameter, 4 debug_info bool, 5 expose_hidden bool"""),
    "swish": ("Swish", 147, 0, "1 beta float=1"),
    "clip": ("Clip", 148, 0, "1 min float, 2 max float"),
    "permute": ("Permute", 9001, 0, "1 order uint32*"),
    "norm": ("Normalize", 9002, 0, """1 across_spatial bool=true, 2 scale_filler FillerParameter,
        3 channel_shared bool=true, 4 eps float=1e-10"""),
    "prior_box": ("PriorBox", 9003, 0, """1 min_size float*, 2 max_size float*, 3 aspect_ratio float*, 4 flip bool=true,
        5 clip bool, 6 variance float*, 7 img_size uint32, 8 img_h uint32, 9 img_w uint32, 10 step float,
        11 step_h float, 12 step_w float, 13 offset float=0.5"""),
    "detection_output": ("DetectionOutput", 9004, 0, """1 num_classes uint32, 2 share_location bool=true,
        3 background_label_id int32, 4 nms_param NonMaximumSuppressionParameter,
        5 save_output_param SaveOutputParameter, 6 code_type CodeType, 7 keep_top_k int32=-1,
        8 variance_encoded_in_target bool, 9 confidence_threshold float, 10 visualize bool,
        11 visualize_threshold float, 12 save_file string, 13 clip bool"""),
    "interp": ("Interp", 9005, 0, """1 height int32, 2 width int32, 3 zoom_factor int32=1, 4 shrink_factor int32=1,
        5 pad_beg int32, 6 pad_end int32, 7 use_blob_size bool"""),
    "upsample": ("Upsample", 9006, 0, """1 scale float=2, 2 scale_h uint32, 3 scale_w uint32, 4 pad_out_h bool,
        5 pad_out_w bool, 6 upsample_h uint32, 7 upsample_w uint32"""),
    "bn": ("BN", 9007, 0, """1 scale_filler FillerParameter, 2 shift_filler FillerParameter, 3 bn_mode BNMode,
        4 slope_filler FillerParameter, 5 bias_filler FillerParameter, 6 momentum float=0.9, 7 eps float=1e-5,
        8 frozen bool, 9 engine Engine"""),
    "shuffle_channel": ("ShuffleChannel", 9008, 0, "1 group uint32=1"),
    "roi_pooling": ("ROIPooling", 9009, 0, "1 pooled_h uint32, 2 pooled_w uint32, 3 spatial_scale float=1"),
    "relu6": ("ReLU6", 9010, 0, "1 engine Engine"),
    "dense_image_data": ("DenseImageData", 9011, 0, """1 source string, 2 batch_size uint32, 3 rand_skip uint32,
        4 shuffle bool, 5 new_height uint32, 6 new_width uint32, 7 is_color bool=true, 8 mean_file string,
        9 root_folder string, 10 mirror bool, 11 crop_width uint32, 12 crop_height uint32,
        13 label_divide_factor uint32=1"""),
    "seg_accuracy": ("SegAccuracy", 9012, 0, "1 metric AccuracyMetric, 2 ignore_label int32*, 3 reset bool=true"),
    "psroi_pooling": ("PSROIPooling", 9013, 0, "1 spatial_scale float, 2 output_dim int32, 3 group_size int32"),
    "proposal": ("Proposal", 9014, 0, """1 feat_stride uint32=16, 2 base_size uint32=16, 3 min_size uint32=16,
        4 ratio float*, 5 scale float*, 6 pre_nms_topn uint32=6000, 7 post_nms_topn uint32=300,
        8 nms_thresh float=0.7"""),
    "reorg": ("Reorg", 9015, 0, "1 stride uint32, 2 reverse bool"),
    "yolo_detection_output": ("YoloDetectionOutput", 9016, 0, """1 side uint32=13, 2 num_classes uint32=20,
        3 num_box uint32=5, 4 coords uint32=4, 5 confidence_threshold float=0.01, 6 nms_threshold float=0.45,
        7 biases float*, 8 label_map_file string"""),
    "yolov3_detection_output": ("Yolov3DetectionOutput", 9017, 0, """1 num_classes uint32=20, 2 num_box uint32=3,
        3 confidence_threshold float=0.01, 4 nms_threshold float=0.45, 5 biases float*, 6 anchors_scale uint32*,
        7 mask_group_num uint32=2, 8 mask uint32*"""),
    "smooth_l1_loss": ("SmoothL1Loss", 9018, 0, "1 sigma float=1"),
    "center_loss": ("CenterLoss", 9019, 0, "1 num_output uint32, 2 center_filler FillerParameter, 3 axis int32=1"),
}  # fmt: skip


def _block_fields(column: int) -> str:
    return ", ".join(f"{row[column]} {name}_param {row[0]}Parameter" for name, row in _BLOCKS.items() if row[column])


_BLOB = "1 num int32, 2 channels int32, 3 height int32, 4 width int32, 7 shape BlobShape"
_MESSAGES = {
    **{f"{name}Parameter": fields for name, _, _, fields in _BLOCKS.values()},
    "NonMaximumSuppressionParameter": "1 nms_threshold float=0.3, 2 top_k int32, 3 eta float=1",
    "SaveOutputParameter": """1 output_directory string, 2 output_name_prefix string, 3 output_format string,
        4 label_map_file string, 5 name_size_file string, 6 num_test_image uint32""",
    "BlobShape": "1 dim int64*",
    "BlobProto": f"{_BLOB}, 5 data float*, 6 diff float*, 8 double_data double*, 9 double_diff double*",
    "LabelMapItem": "1 name string, 2 label int32, 3 display_name string",
    "LabelMap": "1 item LabelMapItem*",
    "BlobProtoVector": "1 blobs BlobProto*",
    "Datum": """1 channels int32, 2 height int32, 3 width int32, 4 data bytes, 5 label int32, 6 float_data float*,
        7 encoded bool""",
    "FillerParameter": """1 type string=constant, 2 value float, 3 min float, 4 max float=1, 5 mean float,
        6 std float=1, 7 sparse int32=-1, 8 variance_norm VarianceNorm""",
    "NetState": "1 phase Phase=TEST, 2 level int32, 3 stage string*",
    "NetStateRule": "1 phase Phase, 2 min_level int32, 3 max_level int32, 4 stage string*, 5 not_stage string*",
    "ParamSpec": "1 name string, 2 share_mode DimCheckMode, 3 lr_mult float=1, 4 decay_mult float=1",
    "LayerParameter": f"""1 name string, 2 type string, 3 bottom string*, 4 top string*, 5 loss_weight float*,
        6 param ParamSpec*, 7 blobs BlobProto*, 8 include NetStateRule*, 9 exclude NetStateRule*, 10 phase Phase,
        11 propagate_down bool*, {_block_fields(1)}""",
    "V1LayerParameter": f"""2 bottom string*, 3 top string*, 4 name string, 5 type LayerType, 6 blobs BlobProto*,
        7 blobs_lr float*, 8 weight_decay float*, 32 include NetStateRule*, 33 exclude NetStateRule*,
        35 loss_weight float*, 1001 param string*, 1002 blob_share_mode DimCheckMode*, {_block_fields(2)}""",
    "NetParameter": """1 name string, 2 layers V1LayerParameter*, 3 input string*, 4 input_dim int32*,
        5 force_backward bool, 6 state NetState, 7 debug_info bool, 8 input_shape BlobShape*,
        100 layer LayerParameter*""",
    "SolverParameter": """1 train_net string, 2 test_net string*, 3 test_iter int32*, 4 test_interval int32,
        5 base_lr float, 6 display int32, 7 max_iter int32, 8 lr_policy string, 9 gamma float, 10 power float,
        11 momentum float, 12 weight_decay float, 13 stepsize int32, 14 snapshot int32, 15 snapshot_prefix string,
        16 snapshot_diff bool, 17 solver_mode SolverMode=GPU, 18 device_id int32, 19 test_compute_loss bool,
        20 random_seed int64=-1, 21 train_net_param NetParameter, 22 test_net_param NetParameter*, 23 debug_info bool,
        24 net string, 25 net_param NetParameter, 26 train_state NetState, 27 test_state NetState*,
        28 snapshot_after_train bool=true, 29 regularization_type string=L2, 30 solver_type SolverType,
        31 delta float=1e-8, 32 test_initialization bool=true, 33 average_loss int32=1, 34 stepvalue int32*,
        35 clip_gradients float=-1, 36 iter_size int32=1, 37 snapshot_format SnapshotFormat=BINARYPROTO,
        38 rms_decay float=0.99, 39 momentum2 float=0.999, 40 type string=SGD, 41 layer_wise_reduce bool=true,
        42 weights string*""",
    # Binary files are read for names and blobs only, since forks reuse the other numbers. The rest is kept as it is.
    # Packed numbers are taken as bytes, which NumPy then reads in one go.
    # The raw fields are NVIDIA's, in which OpenCV also writes half precision.
    "StoredBlob": f"""{_BLOB}, 5 data bytes*, 6 diff bytes*, 8 double_data bytes*, 9 double_diff bytes*,
        10 raw_data_type int32, 12 raw_data bytes""",
    "StoredLayer": """1 name bytes, 2 type bytes, 3 bottom bytes*, 4 top bytes*, 5 loss_weight float*, 6 param bytes*,
        7 blobs StoredBlob*""",
    "StoredV0Layer": "1 name bytes, 50 blobs StoredBlob*",
    "StoredV1Layer": """1 layer StoredV0Layer, 2 bottom bytes*, 3 top bytes*, 4 name bytes, 5 type int32,
        6 blobs StoredBlob*""",
    "StoredNet": """1 name bytes, 2 layers StoredV1Layer*, 3 input bytes*, 4 input_dim int32*, 5 force_backward bool,
        6 state bytes, 7 debug_info bool, 8 input_shape bytes*, 100 layer StoredLayer*""",
    "SolverState": "1 iter int32, 2 learned_net string, 3 history StoredBlob*, 4 current_step int32",
}
_Field = descriptor_pb2.FieldDescriptorProto


def _add_enum(owner: Message, name: str) -> None:
    enum = owner.enum_type.add(name=name)
    for number, value in enumerate(_ENUMS[name].split()):
        if value != "-":
            enum.value.add(name=value, number=number)


def _add_field(message: Message, number: str, name: str, declared: str) -> None:
    kind, _, default = declared.partition("=")
    repeated, kind = kind.endswith("*"), kind.removesuffix("*")
    field = message.field.add(name=name, number=int(number))
    field.label = _Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
    if kind in _MESSAGES:
        field.type, field.type_name = _Field.TYPE_MESSAGE, kind
    elif kind in _ENUMS:
        field.type, field.type_name = _Field.TYPE_ENUM, kind
        if kind != "Phase":
            _add_enum(message, kind)
    else:
        field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
        if repeated and message.name in ("BlobShape", "BlobProto"):
            field.options.packed = True
    if default:
        field.default_value = default


def _build(messages: dict[str, str]) -> dict[str, Message]:
    file = descriptor_pb2.FileDescriptorProto(name="netwright/caffe.proto", package="caffe", syntax="proto2")
    _add_enum(file, "Phase")
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for field in fields.split(","):
            _add_field(message, *field.split())
        if name == "PriorBoxParameter":  # The SSD fork declares it here, though only other messages use it.
            _add_enum(message, "CodeType")
    # A pool of its own, so that a real pycaffe in the same process is not disturbed.
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"caffe.{name}")) for name in messages}


def pycaffe_messages() -> dict[str, Message]:
    """The messages as scripts know them. A pooling has one kernel_size, stride and pad, where 3-D forks have lists."""
    messages = {name: fields for name, fields in _MESSAGES.items() if not name.startswith("Stored")}
    messages["SolverState"] = messages["SolverState"].replace("StoredBlob", "BlobProto")
    pooling = messages["PoolingParameter"].replace("stride uint32*", "stride uint32=1")
    messages["PoolingParameter"] = pooling.replace("uint32*", "uint32")
    return _build(messages)


MESSAGES = _build(_MESSAGES)
TRAIN, TEST = 0, 1
PHASES = ("TRAIN", "TEST")


def choice(message: Message, field: str) -> str:
    """The name of an enum field's value."""
    return message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number[getattr(message, field)].name
