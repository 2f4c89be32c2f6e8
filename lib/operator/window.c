#include "operator/window.h"

static void apply(const tlrs_op *op, tlrs_call call) {
    TLRS_WINDOWED_SUM((const tlrs_window *)op, call.y, {call.x, .window_gain = call.gain},
                      {call.add, .gain = 1});
}

tlrs_status tlrs_window_make(tlrs_pool *pool, const tlrs_space *space, double taper,
                             bool has_centres, tlrs_window *window, tlrs_error *err) {
    const int64_t signals = space->traces * space->width;
    window->op = (tlrs_op){space, space, apply, .in_place = true, .pointwise = true};
    TLRS_TRY(
        tlrs_mirror_make(pool, space->device, (1 + has_centres) * signals, &window->values, err));
    window->tables =
        (tlrs_window_tables){.edge = window->values.device,
                             .centre = has_centres ? window->values.device + signals : NULL,
                             .steepness = (float)fmin(1e30, 1 / taper)};
    return TLRS_OK;
}

void tlrs_window_upload(const tlrs_window *window) {
    const tlrs_space *space = window->op.domain;
    const int64_t count = (window->tables.centre ? 2 : 1) * space->traces * space->width;
    tlrs_device_transfer(space->device, window->values.device, window->values.host,
                         count * (int64_t)sizeof(float));
}
