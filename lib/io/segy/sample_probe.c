#include "io/segy/sample_probe.h"

#include "io/segy/candidates.h"

#include <math.h>
#include <stdlib.h>

enum { PROBED_TRACES = 8, PROBED_SAMPLES = 1024 };

/* Reads up to PROBED_SAMPLES words of the `probe`-th of a few traces, and gives their number. */
static int64_t probe_words(const tlrs_plain_file *file, const tlrs_segy_layout *layout,
                           bool big_endian, int probe, uint32_t *words) {
    char bytes[4 * PROBED_SAMPLES];
    const int64_t count = tlrs_min(layout->sample_count, PROBED_SAMPLES);
    const int64_t trace = layout->trace_count * probe / PROBED_TRACES;
    const int64_t start = layout->first_trace + trace * layout->trace_bytes + layout->header_bytes;
    if (!tlrs_segy_peek(file, start + (layout->sample_count - count) / 2 * 4, 4 * count, bytes))
        return 0;
    for (int64_t i = 0; i < count; i++)
        words[i] = (uint32_t)tlrs_load_unsigned(bytes + 4 * i, 4, big_endian);
    return count;
}

double tlrs_segy_sample_roughness(const tlrs_plain_file *file, const tlrs_segy_layout *layout,
                                  bool big_endian) {
    uint32_t words[PROBED_SAMPLES];
    double sum = 0, count = 0;
    for (int probe = 0; probe < PROBED_TRACES; probe++) {
        const int64_t length = probe_words(file, layout, big_endian, probe, words);
        for (int64_t i = 0, before = -1; i < length; i++) {
            const int64_t exponent = words[i] >> 23 & 0xff;
            if (!words[i]) continue;
            sum += exponent < 8 || exponent > 247 ? 64 : 0;
            sum += before < 0 ? 0 : (double)llabs(exponent - before);
            before = exponent;
            count++;
        }
    }
    return sum / fmax(count, 1);
}

/* An IBM float's fraction seldom starts with a zero digit. Those bits of an IEEE float are zero in
 * about one of twelve, provided that the values vary freely. */
segy_float_guess tlrs_segy_guess_floats(const tlrs_plain_file *file,
                                        const tlrs_segy_layout *layout) {
    uint32_t words[PROBED_SAMPLES];
    bool seen[256] = {0};
    int64_t unnormalised = 0, negative = 0, count = 0, variety = 0;
    for (int probe = 0; probe < PROBED_TRACES; probe++)
        for (int64_t i = probe_words(file, layout, layout->samples.big_endian, probe, words) - 1;
             i >= 0; i--) {
            const uint32_t fraction = words[i] & 0xffffff;
            if (!fraction) continue;
            count++;
            negative += words[i] >> 31;
            unnormalised += fraction >> 20 == 0;
            variety += !seen[fraction >> 16];
            seen[fraction >> 16] = true;
        }
    if (count >= 200 && 40 * unnormalised > count && 6 * unnormalised < count)
        return SEGY_FLOATS_LOOK_IEEE;
    const bool varied = variety >= 128 && 5 * negative > count;
    return varied && unnormalised == 0 ? SEGY_FLOATS_LOOK_IBM : SEGY_FLOATS_UNCLEAR;
}
