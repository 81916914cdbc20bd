#include "convolution_tiles.h"

const Tiles basic_tiles = TILES;
