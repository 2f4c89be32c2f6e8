#include "mdc/band_window.h"

static void apply(const tlrs_op *op, tlrs_call call) {
    const tlrs_band_window *band = (const tlrs_band_window *)op;
    const tlrs_block time = tlrs_block_in(band->window->op.domain, band->time);
    const tlrs_window_pass pass = {-time.samples.first, band->window->tables, call.gain,
                                   call.x.values,       call.add.values,      call.y.values};
    if (tlrs_transform_window(band->transform, &pass)) return;
    tlrs_transform_to_time(band->transform, time.samples, call.x.values, time.values);
    TLRS_WINDOWED_SUM(band->window, time, {time, .window_gain = call.gain});
    tlrs_transform_to_spectrum(band->transform, time.samples, time.values, call.y.values);
    call.gain = 1;
    tlrs_op_complete(op, call);
}

tlrs_status tlrs_band_window_make(tlrs_pool *pool, const tlrs_space *spectra,
                                  const tlrs_window *window, tlrs_transform *transform,
                                  tlrs_band_window *band, tlrs_error *err) {
    *band = (tlrs_band_window){.op = {spectra, spectra, apply, .in_place = true},
                               .window = window,
                               .transform = transform};
    return tlrs_transform_add_window(pool, transform, err);
}
