#include "problems/check/findings.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name, *remedy;
} faults[TLRS_FAULT_COUNT] = {
    [TLRS_ONE_SIDED] =
        {"one_sided",
         "offsets lie on one side only, or shots are missing; use seis-import {reciprocity}"},
    [TLRS_GAP] = {"gap", "traces are missing; use seis-import {infill}"},
    [TLRS_WAVELET] = {"wavelet", "a wavelet or ghosts are left in; use seis-srme, or seis-import "
                                 "{deconvolve} and {deghost}"},
    [TLRS_SURFACE_MULTIPLES] = {"surface_multiples",
                                "they are left in; use seis-srme, or {free-surface} in "
                                "marchenko-invert and marchenko-image"},
    [TLRS_NOISE] = {"noise",
                    "it adds to R's strength and to the kernel's size; use tlr-compress {denoise}"},
    [TLRS_ALIASING] = {"aliasing", "the stations are too sparse for the band; lower tlr-compress "
                                   "{fmax}, or interpolate them"},
    [TLRS_SCALE] = {"scale", "the scale is wrong; change {scale}, or try {scale} auto"}};

const char *tlrs_fault_name(tlrs_fault fault) {
    return faults[fault].name;
}

static void describe_measure(const tlrs_findings *f, tlrs_fault fault, char *text, size_t size) {
    switch (fault) {
    case TLRS_ONE_SIDED:
        snprintf(text, size, "%.0f %% of the energy is not matched by the reciprocal traces",
                 100 * f->asymmetry);
        break;
    case TLRS_GAP:
        snprintf(text, size,
                 "offsets start at %.0f m, and %.0f %% of the traces within their range are dead",
                 f->gap, 100 * f->holes);
        break;
    case TLRS_WAVELET:
        snprintf(text, size, "the spectrum varies by %.1f dB inside its band", f->spectrum_range);
        break;
    case TLRS_SURFACE_MULTIPLES:
        snprintf(text, size, "predicted surface multiples take %.1f %% off a few shots",
                 100 * f->surface_drop);
        break;
    case TLRS_NOISE:
        snprintf(text, size, "noise is about %.0f %% of the data", 100 * f->noise);
        break;
    case TLRS_ALIASING:
        if (f->aliased_from > 0)
            snprintf(text, size, "the largest singular value rises from %.3g Hz on",
                     f->aliased_from);
        else
            snprintf(text, size, "the largest singular value does not rise at high frequencies");
        break;
    default:
        snprintf(text, size,
                 "at scale %.4g the largest singular value is about %.3g, where an earth gives at "
                 "most 1",
                 f->scale, f->singular_value);
        if (f->best_scale != 0)
            snprintf(text + strlen(text), size - strlen(text),
                     ", and internal multiples cancel at scale %.3g", f->best_scale);
    }
}

tlrs_spelled tlrs_findings_describe(const tlrs_findings *findings, tlrs_fault fault) {
    char measure[256];
    tlrs_spelled line;
    if (findings->verdicts[fault] == TLRS_UNTESTED) return tlrs_spell(findings->reasons[fault]);
    describe_measure(findings, fault, measure, sizeof measure);
    const bool found = tlrs_is_found(findings, fault);
    snprintf(line.text, sizeof line.text, "%s%s%.512s", measure, found ? ", so " : "",
             found ? tlrs_spell(faults[fault].remedy).text : "");
    return line;
}
