/* One waveform in a table fine enough to be delayed by any time. GPU code may include this. */
#ifndef TLRS_BACKEND_PULSE_H
#define TLRS_BACKEND_PULSE_H

#include "core/numeric.h"

enum { TLRS_PULSE_OVERSAMPLING = 64 };

typedef struct {
    int64_t reach;       /* the pulse is zero from this many samples before and after its centre */
    int64_t count;       /* 2 * reach * TLRS_PULSE_OVERSAMPLING + 1 */
    const float *values; /* [count], from -reach to reach; the largest magnitude is 1 */
} tlrs_pulse;

/* `lag` is in samples from the centre: sample - traveltime / dt. */
TLRS_INLINE float tlrs_pulse_at(tlrs_pulse pulse, float lag) {
    float position = (lag + (float)pulse.reach) * (float)TLRS_PULSE_OVERSAMPLING;
    if (!(position > 0 && position < (float)(pulse.count - 1))) return 0;
    int below = (int)position;
    return pulse.values[below] +
           (position - (float)below) * (pulse.values[below + 1] - pulse.values[below]);
}

#endif
