/* The entries of the CPU's table that have files of their own. */
#ifndef TLRS_BACKEND_CPU_PARTS_H
#define TLRS_BACKEND_CPU_PARTS_H

#include "backend/dense.h"
#include "backend/fft.h"
#include "backend/product.h"

void tlrs_cpu_swap_axes(tlrs_device *device, const int64_t shape[3], const float *from,
                        int64_t from_pitch, float *to, int64_t to_pitch);
void tlrs_cpu_eikonal(tlrs_device *device, const tlrs_eikonal_sweeps *sweeps);
int64_t tlrs_cpu_eikonal_workers(const tlrs_device *device);
void tlrs_cpu_mix(tlrs_device *device, const tlrs_mix *mix);
void tlrs_cpu_pulses(tlrs_device *device, tlrs_pulse pulse, const float *delay,
                     const float *amplitude, int64_t signals, tlrs_block out);
void tlrs_cpu_interpolate_times(tlrs_device *device, const tlrs_interpolation *work);
void tlrs_cpu_shift_times(tlrs_device *device, const tlrs_time_shift *shift);
tlrs_status tlrs_cpu_product_make(tlrs_pool *pool, tlrs_product *product, tlrs_error *err);
tlrs_status tlrs_fftw_make(tlrs_pool *pool, tlrs_fft *fft, tlrs_error *err);
tlrs_status tlrs_folded_dft_make(tlrs_pool *pool, tlrs_fft *fft, tlrs_error *err);
tlrs_status tlrs_cpu_algebra_make(tlrs_pool *pool, int64_t fp16_values, tlrs_algebra *algebra,
                                  tlrs_error *err);
tlrs_status tlrs_cpu_tile_algebra_make(tlrs_pool *pool, int64_t side,
                                       struct tlrs_tile_algebra *algebra, tlrs_error *err);

#endif
