"""Layers and settings that are known to be a fork's, and are not supported."""

_SSD = "the SSD fork (weiliu89/caffe)"
_YOLO = "the YOLO fork (eric612/MobileNet-YOLO)"
_C3D = "the video forks (facebook/C3D, chuckcho/video-caffe)"
_DEEPLAB = "DeepLab's fork"
_DETECTOR = "Train the net with that fork. Its deploy file and weights run here."
_VOLUMES = "Convolution and Pooling take three spatial axes here, and HDF5Data takes clips."

# The names in capitals are from the V1 syntax.
_GROUPS = (
    (_SSD, _DETECTOR, "AnnotatedData MultiBoxLoss DetectionEvaluate eval_type ap_version show_per_class_result"),
    (_YOLO, _DETECTOR, "Yolov3 GaussianYolov3 RegionLoss YoloSeg SegmentationEvaluate"),
    ("the R-FCN fork (daijifeng001/caffe-rfcn)", _DETECTOR, "BoxAnnotatorOHEM SmoothL1LossOHEM SoftmaxWithLossOHEM"),
    (_C3D, _VOLUMES, "VideoData Convolution3D Deconvolution3D Pooling3D"),
    (_C3D, _VOLUMES, "VIDEO_DATA VOLUME_DATA CONVOLUTION3D DECONVOLUTION3D POOLING3D"),
    (_DEEPLAB, "Remove the layer, and take the scores from `netwright caffe run`.", "DenseCRF MatWrite MatRead"),
)
_ORIGINS = {name: (fork, advice) for fork, advice, names in _GROUPS for name in names.split()}


def fork_refusal(name: str) -> tuple[str, str] | None:
    """For a type of layer or a field: a message that follows its name, and advice."""
    if name not in _ORIGINS:
        return None
    fork, advice = _ORIGINS[name]
    return f"is from {fork}, and is not supported", advice
