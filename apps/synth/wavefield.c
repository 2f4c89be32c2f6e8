#include "synth/wavefield.h"

#include "synth/nodes.h"
#include "synth/relief.h"

#include <cblas.h>
#include <complex.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_TABLE_ENTRIES = 1 << 24 };

/* Along one axis of a regular grid, the pairs of a source line and a receiver line fall into
 * classes that the layers cannot tell apart: by offset where they are level, else one a pair. */
typedef struct {
    int64_t source_lines, receiver_lines;
    bool level;
} grid_axis;

struct tlrs_wavefield {
    const tlrs_scene *scene;
    tlrs_mirrors mirrors;
    tlrs_faults faults;
    uint64_t noise_seed;
    double *noise_gain; /* by receiver, with a mean square of 1 */
    int64_t bin;
    grid_axis x, y;
    tlrs_c32 *table; /* the layers' part, [y class][x class]; NULL where it would not pay */
    tlrs_stations diffractors;
    double *strength;
    const double *normal;           /* The diffractors are facets where this is given. */
    tlrs_c32 *incident, *scattered; /* [source][diffractor] and [receiver][diffractor] */
};

static int64_t class_count(grid_axis axis) {
    return axis.level ? (axis.source_lines + axis.receiver_lines) / 2
                      : axis.source_lines * axis.receiver_lines;
}

static int64_t class_of(grid_axis axis, int64_t source_line, int64_t receiver_line) {
    if (!axis.level) return source_line * axis.receiver_lines + receiver_line;
    return llabs(2 * (source_line - receiver_line) + axis.receiver_lines - axis.source_lines) / 2;
}

/* The offset of a level class in spacings, which is half-whole between an odd and an even grid. */
static double class_offset(grid_axis axis, int64_t index) {
    return (double)index + (double)((axis.source_lines + axis.receiver_lines) % 2) / 2;
}

static tlrs_status plan_table(tlrs_pool *pool, tlrs_wavefield *field, tlrs_error *err) {
    const tlrs_synth_job *job = &field->scene->job;
    field->x = (grid_axis){job->sources.nx, job->receivers.nx,
                           field->scene->earth->layers.dip == 0 && job->nodes.slope == 0};
    field->y = (grid_axis){job->sources.ny, job->receivers.ny, true};
    const int64_t entries = class_count(field->x) * class_count(field->y);
    if (job->jitter == 0 && job->nodes.spacing == 0 && entries <= MOST_TABLE_ENTRIES)
        TLRS_ALLOC(pool, field->table, entries, err);
    return TLRS_OK;
}

static tlrs_status scatter_diffractors(tlrs_pool *pool, tlrs_wavefield *field, tlrs_error *err) {
    const tlrs_scene *scene = field->scene;
    const int64_t count = field->diffractors.count = scene->earth->diffractors.count;
    const double top = scene->earth->diffractors.top, bottom = scene->earth->diffractors.bottom;
    const uint64_t seed = tlrs_scene_seed(scene, TLRS_DRAW_DIFFRACTORS);
    TLRS_ALLOC(pool, field->diffractors.xyz, 3 * count, err);
    TLRS_ALLOC(pool, field->strength, count, err);
    for (int64_t i = 0; i < count; i++) {
        double *xyz = field->diffractors.xyz + 3 * i;
        xyz[0] = scene->half_width * tlrs_random_uniform(seed, 4 * i);
        xyz[1] = scene->half_length * tlrs_random_uniform(seed, 4 * i + 1);
        xyz[2] = (top + bottom + (bottom - top) * tlrs_random_uniform(seed, 4 * i + 2)) / 2;
        field->strength[i] =
            copysign(scene->earth->diffractors.strength, tlrs_random_uniform(seed, 4 * i + 3));
    }
    return TLRS_OK;
}

/* Facets take the place of the mirror sources. */
static tlrs_status cover_interfaces(tlrs_pool *pool, tlrs_wavefield *field, tlrs_error *err) {
    tlrs_facets facets;
    TLRS_TRY(tlrs_facets_make(pool, field->scene, &facets, err));
    field->diffractors = facets.centres;
    field->normal = facets.normal;
    field->mirrors.count = 0;
    return TLRS_OK;
}

/* The gains' logarithms are uniform, and the same in every file and at every frequency. */
static tlrs_status spread_noise(tlrs_pool *pool, tlrs_wavefield *field, tlrs_error *err) {
    const tlrs_scene *scene = field->scene;
    const int64_t count = scene->survey.receivers.count;
    const uint64_t seed = tlrs_scene_seed(scene, TLRS_DRAW_NOISE_SPREAD);
    double energy = 0;
    TLRS_ALLOC(pool, field->noise_gain, count, err);
    for (int64_t r = 0; r < count; r++) {
        field->noise_gain[r] = pow(scene->job.noise_spread, tlrs_random_uniform(seed, r) / 2);
        energy += field->noise_gain[r] * field->noise_gain[r];
    }
    for (int64_t r = 0; r < count; r++) field->noise_gain[r] /= sqrt(energy / (double)count);
    return TLRS_OK;
}

tlrs_status tlrs_wavefield_create(tlrs_pool *pool, const tlrs_scene *scene, int file,
                                  tlrs_wavefield **wavefield, tlrs_error *err) {
    const tlrs_earth *earth = scene->earth;
    const tlrs_experiment experiment = {earth->source_depth, earth->receiver_depth,
                                        earth->slice_files[file].emission,
                                        .heading = earth->slice_files[file].heading};
    TLRS_ALLOC(pool, *wavefield, 1, err);
    tlrs_wavefield *field = *wavefield;
    field->scene = scene;
    TLRS_TRY(tlrs_faults_make(pool, scene, file, &field->faults, err));
    field->noise_seed = tlrs_scene_seed(scene, TLRS_DRAW_NOISE + file);
    TLRS_TRY(tlrs_scene_mirrors(pool, scene, &earth->layers, experiment, &field->mirrors, err));
    TLRS_TRY(plan_table(pool, field, err));
    TLRS_TRY((earth->facet > 0 ? cover_interfaces : scatter_diffractors)(pool, field, err));
    /* The spare row is for BLAS builds that read past an array's end. */
    const int64_t count = field->diffractors.count;
    TLRS_ALLOC(pool, field->incident, (scene->survey.sources.count + 1) * count, err);
    TLRS_ALLOC(pool, field->scattered, (scene->survey.receivers.count + 1) * count, err);
    return spread_noise(pool, field, err);
}

static void tabulate_layers(tlrs_wavefield *field) {
    const tlrs_survey *survey = &field->scene->survey;
    const double spacing = field->scene->job.spacing;
    const grid_axis x = field->x;
    const int64_t width = class_count(x), entries = width * class_count(field->y);
#pragma omp parallel for schedule(dynamic, 64)
    for (int64_t entry = 0; entry < entries; entry++) {
        const int64_t pair = entry % width;
        const double source_x = x.level ? 0 : survey->sources.xyz[3 * (pair / x.receiver_lines)];
        const double receiver_x = x.level ? spacing * class_offset(x, pair)
                                          : survey->receivers.xyz[3 * (pair % x.receiver_lines)];
        field->table[entry] = tlrs_mirrors_sum(&field->mirrors, field->bin, source_x, receiver_x,
                                               spacing * class_offset(field->y, entry / width));
    }
}

/* The legs between the diffractors and either the sources or the receivers. */
static void trace_legs(const tlrs_wavefield *field, bool from_sources) {
    const tlrs_survey *survey = &field->scene->survey;
    const tlrs_stations *stations = from_sources ? &survey->sources : &survey->receivers;
    tlrs_c32 *legs = from_sources ? field->incident : field->scattered;
    const int64_t count = field->diffractors.count;
    const double cycles_per_metre =
        tlrs_bin_frequency(&survey->sampling, field->bin) / field->mirrors.velocity;
#pragma omp parallel for schedule(static)
    for (int64_t station = 0; station < stations->count; station++)
        for (int64_t i = 0; i < count; i++) {
            const double *at = stations->xyz + 3 * station, *point = field->diffractors.xyz + 3 * i;
            const double x = point[0] - at[0], y = point[1] - at[1], height = point[2] - at[2];
            const double distance = sqrt(x * x + y * y + height * height);
            const double *normal = field->normal ? field->normal + 3 * i : NULL;
            tlrs_c64 leg;
            if (!from_sources)
                leg = tlrs_dipole(cycles_per_metre, distance, height) / survey->sampling.dt;
            else if (normal)
                leg = tlrs_dipole(cycles_per_metre, distance,
                                  x * normal[0] + y * normal[1] + height * normal[2]);
            else
                leg = field->strength[i] * tlrs_monopole(cycles_per_metre, distance);
            legs[station * count + i] = (tlrs_c32)leg;
        }
}

void tlrs_wavefield_tune(tlrs_wavefield *wavefield, int64_t bin) {
    wavefield->bin = bin;
    if (wavefield->table) tabulate_layers(wavefield);
    if (wavefield->diffractors.count == 0) return;
    trace_legs(wavefield, true);
    trace_legs(wavefield, false);
}

static void look_up_layers(const tlrs_wavefield *field, int64_t source, tlrs_span receivers,
                           tlrs_c32 *row) {
    const grid_axis x = field->x;
    const int64_t source_column = source % x.source_lines, end = receivers.first + receivers.count;
    for (int64_t r = receivers.first; r < end;) {
        const int64_t y_class = class_of(field->y, source / x.source_lines, r / x.receiver_lines);
        const tlrs_c32 *line = field->table + y_class * class_count(x);
        for (int64_t column = r % x.receiver_lines; column < x.receiver_lines && r < end; column++)
            row[r++] = line[class_of(x, source_column, column)];
    }
}

static void compute_layers(const tlrs_wavefield *field, int64_t source, tlrs_span receivers,
                           tlrs_c32 *row) {
    const double *from = field->scene->survey.sources.xyz + 3 * source;
    for (int64_t r = receivers.first; r < receivers.first + receivers.count; r++) {
        const double *to = field->scene->survey.receivers.xyz + 3 * r;
        row[r] = tlrs_mirrors_sum(&field->mirrors, field->bin, from[0], to[0], to[1] - from[1]);
    }
}

void tlrs_wavefield_fill(const tlrs_wavefield *wavefield, tlrs_span sources, tlrs_span receivers,
                         tlrs_c32 *rows) {
    const int64_t width = wavefield->scene->survey.receivers.count;
    for (int64_t s = 0; s < sources.count; s++)
        (wavefield->table ? look_up_layers : compute_layers)(wavefield, sources.first + s,
                                                             receivers, rows + s * width);
    const int count = (int)wavefield->diffractors.count;
    const tlrs_c32 one = 1;
    if (count > 0)
        cblas_cgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)sources.count,
                    (int)receivers.count, count, &one, wavefield->incident + sources.first * count,
                    count, wavefield->scattered + receivers.first * count, count, &one,
                    rows + receivers.first, (int)width);
}

/* Complex Gaussian with a mean square of 1, by Box and Muller's method. */
static tlrs_c64 gaussian(uint64_t seed, uint64_t counter) {
    const double size = sqrt(-log((1 + tlrs_random_uniform(seed, 2 * counter)) / 2));
    const float angle = (float)(M_PI * tlrs_random_uniform(seed, 2 * counter + 1));
    return size * (cosf(angle) + I * sinf(angle));
}

static void add_noise(const tlrs_wavefield *field, int64_t source, double level, tlrs_c32 *row) {
    const int64_t width = field->scene->survey.receivers.count;
    double energy = 0;
    for (int64_t r = 0; r < width; r++) energy += creal(row[r] * conj(row[r]));
    const double size = level * sqrt(energy / (double)width);
    const uint64_t seed = tlrs_random_bits(field->noise_seed, field->bin);
    for (int64_t r = 0; r < width; r++)
        row[r] += (tlrs_c32)(size * field->noise_gain[r] * gaussian(seed, source * width + r));
}

void tlrs_wavefield_finish_row(const tlrs_wavefield *wavefield, int64_t source, tlrs_c32 *row) {
    const tlrs_scene *scene = wavefield->scene;
    const bool is_real = tlrs_bin_is_real(&scene->survey.sampling, wavefield->bin);
    if (scene->job.noise > 0)
        add_noise(wavefield, source, scene->job.noise * (is_real ? M_SQRT2 : 1), row);
    tlrs_faults_apply(&wavefield->faults, wavefield->bin, source, row);
    if (is_real)
        for (int64_t r = 0; r < scene->survey.receivers.count; r++) row[r] = crealf(row[r]);
}
