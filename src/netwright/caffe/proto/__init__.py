"""Caffe's protobuf messages."""

from netwright.caffe.proto import caffe_pb2

__all__ = ["caffe_pb2"]
