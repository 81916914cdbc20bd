#pragma once

#include "common.h"

typedef void Share(const void *context, Index part, Index parts);

/* For the calling thread. */
void set_team_size(Index threads);
/* Calls `share` for each of up to `most` parts, side by side. */
void in_parts(Share *share, const void *context, Index most);
