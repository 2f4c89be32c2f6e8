#include "mdc/gather_transform.h"

#include "core/fast_length.h"
#include "core/scratch.h"
#include "mdc/transform.h"

enum { GATHERS_AT_ONCE = 16 }; /* With fewer, turning them into columns is slow. */
enum { MOST_TERMS = 1 << 23 };

/* The CPU's cost model is that of a folded transform, which has half the terms. */
static bool matrix_is_cheaper(const tlrs_gather_transform *self) {
    const int64_t nfft = self->survey->sampling.nfft,
                  terms = self->survey->bin_count * self->samples;
    return terms <= MOST_TERMS && GATHERS_AT_ONCE * self->traces <= INT32_MAX &&
           self->device->ops->matrix_is_cheaper(
               nfft, tlrs_fast_length(2 * nfft) != 2 * nfft,
               (double)terms * (tlrs_has_own_memory(self->device) ? 1 : 2), 0);
}

static tlrs_status make_tables(tlrs_pool *pool, tlrs_gather_transform *self, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const tlrs_survey *survey = self->survey;
    const int64_t nfft = survey->sampling.nfft, size = self->pitch * self->samples;
    float *there, *back;
    TLRS_ALLOC(scratch, there, size, err);
    TLRS_ALLOC(scratch, back, size, err);
    for (int64_t k = 0; !pool->count && k < survey->bin_count; k++) {
        const bool is_real = tlrs_bin_is_real(&survey->sampling, survey->bins[k]);
        for (int64_t t = 0; t < self->samples; t++) {
            const double angle = 2 * M_PI * (double)(t * survey->bins[k] % nfft) / (double)nfft,
                         parts[] = {cos(angle), is_real ? 0 : -sin(angle)};
            for (int part = 0; part < 2; part++) {
                there[t * self->pitch + 2 * k + part] = (float)parts[part];
                back[(2 * k + part) * self->samples + t] =
                    (float)((is_real ? 1 : 2) * self->gain * parts[part]);
            }
        }
    }
    for (int i = 0; i < 2; i++) {
        self->tables[i] = tlrs_device_clone(pool, self->device, i ? back : there,
                                            size * (int64_t)sizeof *there, err);
        if (!self->tables[i]) return TLRS_ENOMEM;
    }
    return TLRS_OK;
}

static tlrs_status try_tensor(tlrs_pool *pool, tlrs_gather_transform *self, tlrs_error *err) {
    const tlrs_survey *survey = self->survey;
    tlrs_fft_bin *bins;
    TLRS_ALLOC(pool, bins, survey->bin_count, err);
    for (int64_t k = 0; k < survey->bin_count; k++)
        bins[k] = tlrs_transform_bin(&survey->sampling, survey->bins[k]);
    self->tensor = (tlrs_fft){
        self->device, survey->sampling.nfft, self->traces * self->width, survey->bin_count,
        bins,         self->samples,         .accuracy = self->accuracy};
    return self->device->ops->try_tensor_dft(pool, &self->tensor, err);
}

/* The orthonormal transform divides by the root of nfft each way. */
static void convert(const tlrs_gather_transform *self, bool to_time, int64_t count,
                    const float *from, float *to) {
    const double gain = sqrt((double)self->tensor.length) * (to_time ? self->gain : 1);
    self->tensor.convert_gathers(
        &self->tensor,
        &(tlrs_gather_pass){{0, self->samples}, to_time, self->width, count, gain, from, to});
}

tlrs_status tlrs_gather_transform_make(tlrs_pool *pool, tlrs_gather_transform *self,
                                       tlrs_error *err) {
    const int64_t nfft = self->survey->sampling.nfft;
    const bool by_matrix = matrix_is_cheaper(self),
               suits_fft = self->samples == nfft && nfft * self->traces % 2 == 0;
    if (!by_matrix || !(fabs(self->gain) > 1e-20 && fabs(self->gain) < 1e20)) self->gain = 1;
    if (by_matrix && self->in_reach && self->device->ops->try_tensor_dft)
        TLRS_TRY(try_tensor(pool, self, err));
    if (self->tensor.convert_gathers) return TLRS_OK;
    self->pitch = 2 * (by_matrix ? self->survey->bin_count : nfft / 2 + 1);
    self->fft = (tlrs_trace_fft){self->device, self->traces, .length = nfft};
    TLRS_DEVICE_ALLOC(pool, self->device, self->bins,
                      tlrs_min(self->width, GATHERS_AT_ONCE) * self->traces * self->pitch, err);
    if (!self->in_reach || !(by_matrix || suits_fft))
        TLRS_DEVICE_ALLOC(pool, self->device, self->staging, self->traces * nfft, err);
    return by_matrix ? make_tables(pool, self, err) : tlrs_trace_fft_make(pool, &self->fft, err);
}

/* Copies the kernel's bins of `count` gathers to or from columns, a run of neighbours at a time. */
static void turn_bins(const tlrs_gather_transform *self, bool inwards, int64_t count,
                      float *columns) {
    const tlrs_survey *survey = self->survey;
    tlrs_device *device = self->device;
    for (int64_t first = 0, end = 1; first < survey->bin_count; first = end++) {
        while (end < survey->bin_count &&
               (self->tables[0] || survey->bins[end] == survey->bins[end - 1] + 1))
            end++;
        float *bins = self->bins + (self->tables[0] ? 0 : 2 * survey->bins[first]),
              *planes = columns + 2 * first * self->traces * self->width;
        if (inwards)
            device->ops->swap_axes(device, (int64_t[]){count, self->traces, 2 * (end - first)},
                                   bins, self->pitch, planes, self->width);
        else
            device->ops->swap_axes(device, (int64_t[]){2 * (end - first), self->traces, count},
                                   planes, self->width, bins, self->pitch);
    }
}

static void multiply(const tlrs_gather_transform *self, bool back, int64_t count, const float *from,
                     float *to) {
    const tlrs_matrix_product product = {.rows = count * self->traces,
                                         .columns = back ? self->samples : self->pitch,
                                         .inner = back ? self->pitch : self->samples,
                                         .a = from,
                                         .b = self->tables[back],
                                         .c = to};
    self->device->ops->multiply(self->device, &product);
}

/* For the FFT, a staged trace is padded to nfft. */
static void copy_gather(const tlrs_gather_transform *self, float *to, const float *from) {
    const int64_t row = self->samples * (int64_t)sizeof *to,
                  padded = self->tables[0] ? row : self->fft.length * (int64_t)sizeof *to;
    if (padded == row)
        tlrs_device_copy(self->device, to, from, self->traces * row);
    else
        self->device->ops->copy_rows(self->device, to, to == self->staging ? padded : row, from,
                                     to == self->staging ? row : padded, row, self->traces);
}

/* Only a matrix product takes several gathers at once. */
static int64_t gathers_a_step(const tlrs_gather_transform *self, int64_t count) {
    return self->tables[0] && !self->staging ? count : 1;
}

void tlrs_gathers_to_spectrum(const tlrs_gather_transform *self, int64_t count,
                              const float *gathers, float *spectrum) {
    if (self->tensor.convert_gathers) {
        convert(self, false, count, gathers, spectrum);
        return;
    }
    if (!self->tables[0] && self->samples < self->fft.length)
        self->device->ops->zero(self->device, self->staging,
                                self->traces * self->fft.length * (int64_t)sizeof *gathers);
    for (int64_t first = 0; first < count; first += GATHERS_AT_ONCE) {
        const int64_t some = tlrs_min(GATHERS_AT_ONCE, count - first),
                      step = gathers_a_step(self, some);
        for (int64_t i = 0; i < some; i += step) {
            const float *given = gathers + (first + i) * self->traces * self->samples,
                        *time = self->staging ? self->staging : given;
            float *bins = self->bins + i * self->traces * self->pitch;
            if (self->staging) copy_gather(self, self->staging, given);
            if (self->tables[0])
                multiply(self, false, step, time, bins);
            else
                self->fft.to_bins(&self->fft, time, bins);
        }
        turn_bins(self, true, some, spectrum + first);
    }
}

void tlrs_gathers_from_spectrum(const tlrs_gather_transform *self, int64_t count, float *spectrum,
                                float *gathers) {
    if (self->tensor.convert_gathers) {
        convert(self, true, count, spectrum, gathers);
        return;
    }
    for (int64_t first = 0; first < count; first += GATHERS_AT_ONCE) {
        const int64_t some = tlrs_min(GATHERS_AT_ONCE, count - first),
                      step = gathers_a_step(self, some);
        if (!self->tables[0])
            self->device->ops->zero(self->device, self->bins,
                                    some * self->traces * self->pitch * (int64_t)sizeof *gathers);
        turn_bins(self, false, some, spectrum + first);
        for (int64_t i = 0; i < some; i += step) {
            float *wanted = gathers + (first + i) * self->traces * self->samples,
                  *time = self->staging ? self->staging : wanted,
                  *bins = self->bins + i * self->traces * self->pitch;
            if (self->tables[0])
                multiply(self, true, step, bins, time);
            else
                self->fft.to_time(&self->fft, bins, time);
            if (self->staging) copy_gather(self, wanted, self->staging);
        }
    }
}
