#include "synth/mirrors.h"

#include <complex.h>
#include <math.h>

static const double fading_share = 0.1;
static const double WATER_DENSITY = 1000;

static double record_distance(const tlrs_mirrors *mirrors) {
    const tlrs_sampling *sampling = &mirrors->experiment.sampling;
    return mirrors->velocity * (double)(sampling->nt - 1) * sampling->dt;
}

/* The 1-D earth as nodes one cell apart, with the waves that are arriving at each. */
typedef struct {
    int64_t count;
    bool free_surface;
    double *coefficient, *down, *up;
} lattice;

static tlrs_status make_lattice(tlrs_pool *pool, const tlrs_layers *layers, double deepest_station,
                                lattice *nodes, tlrs_error *err) {
    const double bottom =
        fmax(deepest_station, layers->interfaces[layers->interface_count - 1].depth);
    *nodes = (lattice){llround(bottom / layers->cell) + 2, .free_surface = layers->free_surface};
    TLRS_ALLOC(pool, nodes->coefficient, nodes->count, err);
    TLRS_ALLOC(pool, nodes->down, nodes->count, err);
    TLRS_ALLOC(pool, nodes->up, nodes->count, err);
    for (int i = 0; i < layers->interface_count; i++)
        nodes->coefficient[llround(layers->interfaces[i].depth / layers->cell)] =
            layers->interfaces[i].coefficient;
    return TLRS_OK;
}

/* Scatters at every node, then moves each wave on by one cell. */
static void advance(lattice *nodes) {
    if (nodes->free_surface) nodes->down[0] = -nodes->up[0];
    double from_above = 0;
    for (int64_t i = 0; i < nodes->count; i++) {
        const double scattered = nodes->coefficient[i] * (nodes->down[i] - nodes->up[i]);
        const double leaving_down = nodes->down[i] + scattered;
        if (i > 0) nodes->up[i - 1] = nodes->up[i] + scattered;
        nodes->down[i] = from_above;
        from_above = leaving_down;
    }
    nodes->up[nodes->count - 1] = 0;
}

static void add_arrival(tlrs_mirrors *mirrors, double path, double amplitude, bool rises) {
    if (amplitude == 0) return;
    mirrors->path[mirrors->count] = path;
    mirrors->rises[mirrors->count] = rises;
    mirrors->amplitude[mirrors->count++] = amplitude;
}

tlrs_status tlrs_mirrors_find(tlrs_pool *pool, const tlrs_layers *layers,
                              const tlrs_experiment *experiment, double half_width,
                              tlrs_mirrors *mirrors, tlrs_error *err) {
    const double dip = layers->dip * M_PI / 180;
    *mirrors = (tlrs_mirrors){*experiment, layers->velocity, -sin(dip), .normal_z = cos(dip)};
    const double longest = record_distance(mirrors) + 2 * half_width * fabs(mirrors->normal_x) +
                           (experiment->slope != 0 ? 2 * layers->interfaces[0].depth : 0);
    const int64_t steps = (int64_t)ceil(longest / layers->cell);
    const int64_t most = tlrs_max(2 * steps, layers->interface_count);
    TLRS_ALLOC(pool, mirrors->rises, most, err);
    TLRS_ALLOC(pool, mirrors->path, most, err);
    TLRS_ALLOC(pool, mirrors->amplitude, most, err);

    lattice nodes;
    TLRS_TRY(make_lattice(pool, layers, fmax(experiment->source_depth, experiment->receiver_depth),
                          &nodes, err));
    const int64_t source = llround(experiment->source_depth / layers->cell);
    const int64_t receiver = llround(experiment->receiver_depth / layers->cell);
    nodes.down[source] = nodes.up[source] = 1;
    for (int64_t step = 1; step <= steps; step++) {
        advance(&nodes);
        const double down = nodes.down[receiver], below = nodes.up[receiver];
        const double up = below + nodes.coefficient[receiver] * (down - below); /* just above it */
        const double path = (double)step * layers->cell;
        if (experiment->heading & TLRS_DOWNGOING) add_arrival(mirrors, path, down, false);
        if (experiment->heading & TLRS_UPGOING) add_arrival(mirrors, path, up, true);
    }
    return TLRS_OK;
}

void tlrs_mirrors_keep_primaries(const tlrs_layers *layers, bool lossless, tlrs_mirrors *mirrors) {
    double transmitted = 1;
    mirrors->count = layers->interface_count;
    for (int i = 0; i < layers->interface_count; i++) {
        const double coefficient = layers->interfaces[i].coefficient;
        mirrors->path[i] = 2 * layers->interfaces[i].depth;
        mirrors->amplitude[i] = transmitted * coefficient;
        if (!lossless) transmitted *= 1 - coefficient * coefficient;
    }
}

/* Whole cycles are taken off in double precision, so the faster float sine loses nothing. */
static tlrs_c64 delay(double cycles) {
    const float angle = (float)(2 * M_PI * (cycles - (double)(int64_t)(cycles + 0.5)));
    return cosf(angle) - I * sinf(angle);
}

tlrs_c64 tlrs_monopole(double cycles_per_metre, double distance) {
    return delay(cycles_per_metre * distance) * (1 / distance);
}

tlrs_c64 tlrs_dipole(double cycles_per_metre, double distance, double height) {
    const double cycles = cycles_per_metre * distance;
    return height / (2 * M_PI * distance * distance * distance) * (1 + I * (2 * M_PI * cycles)) *
           delay(cycles);
}

/* What multiplies every mirror source alike. A plain DFT is the Fourier integral over dt. */
static tlrs_c64 signature(const tlrs_experiment *experiment, double frequency) {
    if (experiment->emission == TLRS_EMIT_REFLECTION) return 1 / experiment->sampling.dt;
    const double ratio = frequency / experiment->peak_frequency;
    const double ricker =
        M_2_SQRTPI * ratio * ratio * exp(-ratio * ratio) / experiment->peak_frequency;
    if (experiment->emission == TLRS_EMIT_SHOT) return ricker / experiment->sampling.dt;
    const double plain = ricker / (4 * M_PI * experiment->sampling.dt);
    if (experiment->emission == TLRS_EMIT_VELOCITY) /* by Newton's law, from the dipole's term */
        return frequency > 0 ? plain / (I * frequency * WATER_DENSITY) : 0;
    return experiment->emission == TLRS_EMIT_INJECTION ? I * (2 * M_PI * frequency * plain) : plain;
}

static double fade(double distance, double reach) {
    if (distance <= (1 - fading_share) * reach) return 1;
    const double root = sin(M_PI_2 * (reach - distance) / (fading_share * reach));
    return root * root;
}

tlrs_c32 tlrs_mirrors_sum(const tlrs_mirrors *mirrors, int64_t bin, double source_x,
                          double receiver_x, double y_offset) {
    const tlrs_experiment *experiment = &mirrors->experiment;
    const double frequency = tlrs_bin_frequency(&experiment->sampling, bin);
    const double cycles_per_metre = frequency / mirrors->velocity;
    const double reach = record_distance(mirrors);
    const bool as_vz = experiment->emission == TLRS_EMIT_VELOCITY;
    const double receiver_sunk = experiment->slope * receiver_x;
    const double source_sunk =
        experiment->source_depth == experiment->receiver_depth ? experiment->slope * source_x : 0;
    tlrs_c64 sum = 0;
    for (int64_t i = 0; i < mirrors->count; i++) {
        const double to_mirror = mirrors->path[i] - 2 * source_x * mirrors->normal_x;
        const double x_offset = source_x + to_mirror * mirrors->normal_x - receiver_x;
        const double height = to_mirror * mirrors->normal_z - source_sunk +
                              (mirrors->rises[i] ? -receiver_sunk : receiver_sunk);
        const double distance = sqrt(x_offset * x_offset + y_offset * y_offset + height * height);
        if (distance >= reach && experiment->slope == 0) break;
        if (distance >= reach) continue;
        sum += (as_vz && mirrors->rises[i] ? -1 : 1) * mirrors->amplitude[i] *
               fade(distance, reach) *
               (as_vz || experiment->emission == TLRS_EMIT_REFLECTION ||
                        experiment->emission == TLRS_EMIT_SHOT
                    ? tlrs_dipole(cycles_per_metre, distance, height)
                    : tlrs_monopole(cycles_per_metre, distance));
    }
    return (tlrs_c32)(sum * signature(experiment, frequency));
}
