/* The product for many right-hand sides: four batches of matrix products on the tensor cores,
 * through bases and stacks, with every intermediate held as rows of fp16.
 *
 * Each column of each slice is first scaled by a power of two to a norm below 2^14. A slice's
 * norm is below 2 and its vectors peak at 64 or more, so nothing can then exceed 2^15: no
 * amplitude overflows a half, and none that matters is subnormal. */
#include "backend/cuda/tensor_tile.cuh"

namespace {

using namespace tensor;

constexpr int INPUT_EXPONENT = 14, WARPS_DOWN = ROWS / WARP_EDGE;
constexpr float SLOT_GAIN = 64;

enum step { PROJECT_BASIS, PROJECT_STACK, EXPAND_STACK, EXPAND_BASIS, STEP_COUNT };

/* A strip's rows in the wave's arena, where the slots come first. */
struct rows_of {
    int32_t at_stations, core;
    int32_t first_energy, energies, own_energy; /* one for each strip of its slice */
};

struct tile_of {
    int32_t task, first_row;
};

struct launch {
    const tlrs_strip_task *tasks;
    const rows_of *rows;
    tlrs_phase phase;
    int pitch;       /* words in one term of a row */
    uint32_t *arena; /* [row][term][pitch] */
    double *energy;  /* [strip][pitch] */
    float *unscale;  /* [slice][pitch] */
    float *norms;    /* of an update: [tile][warp down the tile][column] */
};

struct workspace {
    launch base;
    const rows_of *rows[2];
    const tile_of *tiles[2][STEP_COUNT];
    int64_t *first_tile[2][STEP_COUNT]; /* by wave */
    bool has_dense_tiles;
};

/* A thread has one or two runs of four columns. */
__device__ int column_of(int first, int j) {
    return first + j / 4 * RUN_GAP + j % 4;
}

template <int TERMS> __device__ uint32_t *row_at(const launch &work, int row) {
    return work.arena + (int64_t)row * TERMS * work.pitch;
}

template <int TERMS, int COUNT>
__device__ void store_row(const launch &work, int row, int column, float2 (&values)[COUNT]) {
    for (int term = 0; term < TERMS; term++)
        for (int j = 0; j < COUNT; j += 4)
            *reinterpret_cast<uint4 *>(row_at<TERMS>(work, row) + term * work.pitch +
                                       column_of(column, j)) = {
                split(values + j), split(values + j + 1), split(values + j + 2),
                split(values + j + 3)};
}

template <int TERMS, int COUNT>
__device__ void add_row(const launch &work, int row, int column, float gain,
                        float2 (&values)[COUNT]) {
    for (int term = 0; term < TERMS; term++)
        for (int j = 0; j < COUNT; j++) {
            const float2 value =
                from_word(row_at<TERMS>(work, row)[term * work.pitch + column_of(column, j)]);
            values[j] = {values[j].x + gain * value.x, values[j].y + gain * value.y};
        }
}

__device__ void load_four(const tlrs_phase &phase, const float *row, int column, float *values) {
    if (phase.width % 4 == 0 && column < phase.width)
        *reinterpret_cast<float4 *>(values) = *reinterpret_cast<const float4 *>(row + column);
    else
        for (int j = 0; j < 4; j++) values[j] = column + j < phase.width ? row[column + j] : 0;
}

__device__ void store_four(const tlrs_phase &phase, float *row, int column, const float *values) {
    if (phase.width % 4 == 0 && column < phase.width)
        *reinterpret_cast<float4 *>(row + column) = {values[0], values[1], values[2], values[3]};
    else
        for (int j = 0; j < 4; j++)
            if (column + j < phase.width) row[column + j] = values[j];
}

/* Calls use(i, four weighted columns of station i) for this warp's share of a strip's input. */
template <class Use>
__device__ void visit_input(const launch &work, const tlrs_strip_task &task, const float *x,
                            int column, Use use) {
#pragma unroll 4
    for (int i = threadIdx.x / 32; i < task.stations; i += THREADS / 32) {
        const tlrs_station station = task.station[i];
        alignas(16) float parts[2][4];
        float2 values[4];
        for (int part = 0; part < 2; part++)
            load_four(work.phase,
                      x + work.phase.offset(task, station.trace) + part * work.phase.plane, column,
                      parts[part]);
        for (int j = 0; j < 4; j++)
            values[j] = {station.weight * parts[0][j],
                         station.weight * work.phase.sign(task, column + j) * parts[1][j]};
        use(i, values);
    }
}

__global__ void __launch_bounds__(THREADS) measure_input(launch work, const float *x) {
    __shared__ double partial[THREADS / 32][COLUMNS];
    const tlrs_strip_task task = work.tasks[blockIdx.x];
    const int lane_column = threadIdx.x % 32 * 4, column = blockIdx.y * COLUMNS + threadIdx.x;
    double sums[4] = {};
    visit_input(work, task, x, blockIdx.y * COLUMNS + lane_column, [&](int, float2(&values)[4]) {
        for (int j = 0; j < 4; j++) {
            const double bound = fabsf(values[j].x) + fabsf(values[j].y);
            sums[j] += bound * bound;
        }
    });
    for (int j = 0; j < 4; j++) partial[threadIdx.x / 32][lane_column + j] = sums[j];
    __syncthreads();
    if (threadIdx.x >= COLUMNS || column >= work.pitch) return;
    double sum = 0;
    for (int warp = 0; warp < THREADS / 32; warp++) sum += partial[warp][threadIdx.x];
    work.energy[(int64_t)work.rows[blockIdx.x].own_energy * work.pitch + column] = sum;
}

/* Goes through the strips backwards, to meet what measure_input left in the cache. */
template <int TERMS>
__global__ void __launch_bounds__(THREADS) round_input(launch work, const float *x) {
    __shared__ float gain[COLUMNS];
    const tlrs_strip_task task = work.tasks[gridDim.x - 1 - blockIdx.x];
    const rows_of rows = work.rows[gridDim.x - 1 - blockIdx.x];
    const int first = blockIdx.y * COLUMNS, lane_column = threadIdx.x % 32 * 4;
    if (threadIdx.x < COLUMNS && first + threadIdx.x < work.pitch) {
        double energy = 0;
        int exponent;
        for (int i = 0; i < rows.energies; i++)
            energy +=
                work.energy[(int64_t)(rows.first_energy + i) * work.pitch + first + threadIdx.x];
        frexp(sqrt(energy), &exponent);
        exponent = max(-100, min(126, exponent - INPUT_EXPONENT));
        gain[threadIdx.x] = ldexpf(1, -exponent);
        if (rows.own_energy == rows.first_energy)
            work.unscale[(int64_t)task.slice * work.pitch + first + threadIdx.x] =
                ldexpf(1 / SLOT_GAIN, exponent);
    }
    __syncthreads();
    if (first + lane_column >= work.pitch) return;
    visit_input(work, task, x, first + lane_column, [&](int i, float2(&values)[4]) {
        for (int j = 0; j < 4; j++)
            values[j] = {gain[lane_column + j] * values[j].x, gain[lane_column + j] * values[j].y};
        store_row<TERMS>(work, rows.at_stations + i, first + lane_column, values);
    });
}

template <int TERMS> __global__ void __launch_bounds__(THREADS) project_unit_vectors(launch work) {
    const tlrs_strip_task &task = work.tasks[blockIdx.x];
    const int column = blockIdx.y * COLUMNS + threadIdx.x % 32 * 4;
    for (int i = threadIdx.x / 32; column < work.pitch && i < task.dense_tiles * task.length;
         i += THREADS / 32) {
        const tlrs_link link = task.links[tlrs_vector_total(task.stack) + i];
        float2 values[4] = {};
        add_row<TERMS>(work, work.rows[blockIdx.x].core + i % task.length, column,
                       SLOT_GAIN * TLRS_UNIT_PEAK * link.scale, values);
        store_row<TERMS>(work, task.slice_slot + link.target, column, values);
    }
}

/* Has the rows that an update will read wait in the L2 cache. Four neighbouring threads share them.
 */
__device__ void prefetch_output(const launch &work, const tlrs_strip_task &task, int row,
                                int column, const float *y) {
    const float *real = y + work.phase.offset(task, task.station[row].trace) + column;
    for (int part = 0; part < 2 && column < work.phase.width; part++)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(real + part * work.phase.plane));
}

__device__ void scatter(const launch &work, const tlrs_strip_task &task, tlrs_station station,
                        int column, const float2 (&values)[8], float *y, float (&energy)[8]) {
    const tlrs_phase &phase = work.phase;
    float *real = y + phase.offset(task, station.trace);
    alignas(16) float old[2][8];
    for (int run = 0; phase.a && run < 8; run += 4)
        for (int part = 0; part < 2; part++)
            load_four(phase, real + part * phase.plane, column_of(column, run), old[part] + run);
    for (int run = 0; run < 8; run += 4) {
        const int first = column_of(column, run);
        const float4 unscale = __ldg(reinterpret_cast<const float4 *>(
            work.unscale + (int64_t)task.slice * work.pitch + first));
        const float gain[4] = {unscale.x, unscale.y, unscale.z, unscale.w},
                    weight = task.gain * station.weight;
        float parts[2][4];
        for (int j = 0; j < 4; j++) {
            parts[0][j] = gain[j] * (weight * values[run + j].x);
            parts[1][j] = gain[j] * (weight * values[run + j].y) * phase.sign(task, first + j);
        }
        for (int j = 0; phase.a && j < 4; j++) {
            const int at = min(first + j, phase.width - 1);
            const float a = (float)__ldg(phase.a + at), b = (float)__ldg(phase.b + at);
            for (int part = 0; part < 2; part++) {
                parts[part][j] = a * parts[part][j] + (b != 0 ? b * old[part][run + j] : 0);
                energy[run + j] += parts[part][j] * parts[part][j];
            }
        }
        for (int part = 0; part < 2; part++)
            store_four(phase, real + part * phase.plane, first, parts[part]);
    }
}

/* For a whole warp. Gives its rows' norm in each of its columns. */
__device__ void store_norms(const tlrs_phase &phase, int column, float (&energy)[8], float *norms) {
    for (int j = 0; j < 8; j++) {
        for (int apart = 4; apart < 32; apart *= 2)
            energy[j] += __shfl_xor_sync(~0U, energy[j], apart);
        if (threadIdx.x % 32 < 4 && column_of(column, j) < phase.width)
            norms[column_of(column, j)] = sqrtf(energy[j]);
    }
}

__host__ __device__ int rows_in(const tlrs_strip_task &task, int step) {
    if (step == PROJECT_STACK) return tlrs_vector_total(task.stack);
    return step == EXPAND_STACK    ? task.length
           : !task.has_basis       ? 0
           : step == PROJECT_BASIS ? task.length
                                   : task.stations;
}

template <int TERMS, int INNER, int STEP>
__global__ void __launch_bounds__(THREADS, 2)
    multiply_tiles(launch work, const tile_of *tiles, float *y) {
    extern __shared__ uint4 shared[];
    constexpr bool ALONG = STEP <= PROJECT_STACK,
                   BASIS = STEP == PROJECT_BASIS || STEP == EXPAND_BASIS;
    const int chunks = (work.pitch + COLUMNS - 1) / COLUMNS,
              first_column = blockIdx.x % chunks * COLUMNS;
    const tile_of which = tiles[blockIdx.x / chunks];
    const tlrs_strip_task task = work.tasks[which.task];
    const rows_of rows = work.rows[which.task];
    const int32_t *count = BASIS ? task.basis : task.stack;
    const int length = BASIS ? task.stations : task.length,
              slots = task.slice_slot + task.first_slot;
    tile<TERMS, INNER, ALONG> product;
    product.a = {BASIS ? task.basis_values : task.stack_values, count[TLRS_FP32], count[TLRS_FP16],
                 tlrs_vector_total(count), tlrs_padded(length)};
    product.b = row_at<TERMS>(work, STEP == PROJECT_BASIS  ? rows.at_stations
                                    : STEP == EXPAND_STACK ? slots
                                                           : rows.core) +
                first_column;
    product.pitch = work.pitch;
    product.first_row = which.first_row;
    product.rows = rows_in(task, STEP);
    product.columns = work.pitch - first_column;
    product.inner = ALONG ? length : product.a.total;
    const int first_row = which.first_row + product.row(), column = first_column + product.column();
    const bool scatters = STEP == EXPAND_BASIS || (STEP == EXPAND_STACK && !task.has_basis);
    const void *routes = scatters                ? (const void *)task.station
                         : STEP == PROJECT_STACK ? task.links
                                                 : task.basis_links;
    union route {
        tlrs_link link;
        tlrs_station station;
    } to[4];
    for (int i = 0; i < 4; i++)
        to[i] = static_cast<const route *>(routes)[min(first_row + i, product.rows - 1)];
    if (scatters && work.phase.a)
        prefetch_output(work, task, min(first_row + (int)threadIdx.x % 4, product.rows - 1), column,
                        y);
    product.compute(reinterpret_cast<stage<TERMS, INNER> *>(shared));
    float energy[8] = {};
#pragma unroll
    for (int i = 0; i < 4; i++) {
        if (first_row + i >= product.rows || column >= work.pitch) break;
        float2 values[8];
        for (int j = 0; j < 8; j++) values[j] = product.result(i, j);
        for (int dense = 0; STEP == EXPAND_STACK && dense < task.dense_tiles; dense++)
            add_row<TERMS>(work, slots + product.a.total + dense * task.length + first_row + i,
                           column, TLRS_UNIT_PEAK, values);
        if (scatters) {
            scatter(work, task, to[i].station, column, values, y, energy);
            continue;
        }
        const float scale = to[i].link.scale * (STEP == PROJECT_STACK ? SLOT_GAIN : 1);
        for (int j = 0; j < 8; j++) values[j] = {scale * values[j].x, scale * values[j].y};
        store_row<TERMS>(work,
                         (STEP == PROJECT_STACK ? task.slice_slot : rows.core) + to[i].link.target,
                         column, values);
    }
    if (scatters && work.phase.a)
        store_norms(work.phase, column, energy,
                    work.norms +
                        ((int64_t)blockIdx.x / chunks * WARPS_DOWN + product.row() / WARP_EDGE) *
                            work.phase.width);
}

template <int TERMS, int INNER>
void (*const KERNELS[STEP_COUNT])(launch, const tile_of *, float *) = {
    multiply_tiles<TERMS, INNER, PROJECT_BASIS>, multiply_tiles<TERMS, INNER, PROJECT_STACK>,
    multiply_tiles<TERMS, INNER, EXPAND_STACK>, multiply_tiles<TERMS, INNER, EXPAND_BASIS>};

/* Where the norms of a wave's tiles begin. Both steps of the expansion may write output. */
int64_t norm_row(const tlrs_schedule *schedule, int side, int step, int64_t wave) {
    int64_t *const *first = static_cast<workspace *>(schedule->state)->first_tile[side];
    return WARPS_DOWN * (first[step][wave] +
                         (step == EXPAND_BASIS ? first[EXPAND_STACK][schedule->waves.count] : 0));
}

template <int TERMS, int INNER>
void run_wave(const tlrs_product *product, int64_t wave, tlrs_phase in, tlrs_phase out,
              const float *x, float *y) {
    const tlrs_schedule *schedule = tlrs_schedule_of(product);
    const workspace *space = static_cast<workspace *>(schedule->state);
    tlrs_device *device = product->packed->device;
    const int input = tlrs_input_side(in.mode);
    const auto on_side = [&](int side, int64_t first_strip) {
        launch work = space->base;
        work.tasks = schedule->tasks[side] + first_strip;
        work.rows = space->rows[side] + first_strip;
        work.phase = side == input ? in : out;
        return work;
    };
    const tlrs_span strips = tlrs_wave_strips(product->packed, &schedule->waves, input, wave);
    const dim3 grid((unsigned)strips.count, (unsigned)tlrs_ceil_div(space->base.pitch, COLUMNS));
    tlrs_launch(device, measure_input, grid, THREADS, 0, on_side(input, strips.first), x);
    tlrs_launch(device, round_input<TERMS>, grid, THREADS, 0, on_side(input, strips.first), x);
    for (int step = 0; step < STEP_COUNT; step++) {
        const int side = input ^ (step >= EXPAND_STACK);
        const int64_t *first = space->first_tile[side][step] + wave;
        launch work = on_side(side, 0);
        if (step >= EXPAND_STACK)
            work.norms =
                schedule->norms[side] + norm_row(schedule, side, step, wave) * product->width;
        tlrs_launch(device, KERNELS<TERMS, INNER>[step], (unsigned)(first[1] - first[0]) * grid.y,
                    THREADS, 2 * sizeof(stage<TERMS, INNER>), work,
                    space->tiles[side][step] + first[0], y);
        if (step == PROJECT_STACK && side == TLRS_RECEIVERS && space->has_dense_tiles)
            tlrs_launch(device, project_unit_vectors<TERMS>, grid, THREADS, 0,
                        on_side(side, strips.first));
    }
}

/* Gives each strip its rows, and raises *arena_rows to hold them. The sides take turns in them. */
tlrs_status place_rows(tlrs_pool *pool, const tlrs_product *product, int side, workspace *space,
                       int64_t *arena_rows, tlrs_error *err) {
    const tlrs_schedule *schedule = tlrs_schedule_of(product);
    const tlrs_packed *packed = product->packed;
    const int64_t *first_strip = packed->first_strip[side],
                  count = first_strip[packed->slice_count];
    rows_of *rows;
    int32_t *placed; /* strips of each slice so far */
    TLRS_ALLOC(pool, rows, count, err);
    TLRS_ALLOC(pool, placed, packed->slice_count, err);
    for (int64_t wave = 0; wave < schedule->waves.count; wave++) {
        const tlrs_span strips = tlrs_wave_strips(packed, &schedule->waves, side, wave);
        int64_t next = schedule->waves.most_slots;
        for (int64_t i = strips.first; i < strips.first + strips.count; i++) {
            const tlrs_strip_task &task = schedule->host_tasks[side][i];
            const int32_t first = (int32_t)first_strip[task.slice];
            rows[i] = {(int32_t)next, (int32_t)next + (task.has_basis ? task.stations : 0), first,
                       (int32_t)first_strip[task.slice + 1] - first, first + placed[task.slice]++};
            next = rows[i].core + task.length;
            space->has_dense_tiles |= task.dense_tiles > 0;
        }
        *arena_rows = tlrs_max(*arena_rows, next);
    }
    space->rows[side] = static_cast<rows_of *>(
        tlrs_device_clone(pool, packed->device, rows, count * (int64_t)sizeof *rows, err));
    return space->rows[side] ? TLRS_OK : TLRS_ENOMEM;
}

tlrs_status list_tiles(tlrs_pool *pool, const tlrs_product *product, int side, int step,
                       workspace *space, tlrs_error *err) {
    const tlrs_schedule *schedule = tlrs_schedule_of(product);
    const tlrs_packed *packed = product->packed;
    int64_t count = 0, *first;
    tile_of *tiles;
    for (int64_t i = 0; i < packed->first_strip[side][packed->slice_count]; i++)
        count += tlrs_ceil_div(rows_in(schedule->host_tasks[side][i], step), ROWS);
    TLRS_ALLOC(pool, tiles, count, err);
    TLRS_ALLOC(pool, first, schedule->waves.count + 1, err);
    for (int64_t wave = 0, next = 0; wave < schedule->waves.count; first[++wave] = next) {
        const tlrs_span strips = tlrs_wave_strips(packed, &schedule->waves, side, wave);
        for (int64_t i = strips.first; i < strips.first + strips.count; i++)
            for (int row = 0; row < rows_in(schedule->host_tasks[side][i], step); row += ROWS)
                tiles[next++] = {(int32_t)i, row};
    }
    space->first_tile[side][step] = first;
    space->tiles[side][step] = static_cast<tile_of *>(
        tlrs_device_clone(pool, packed->device, tiles, count * (int64_t)sizeof *tiles, err));
    return space->tiles[side][step] ? TLRS_OK : TLRS_ENOMEM;
}

/* False if this GPU has too little shared memory for stages of that depth. */
template <int TERMS, int INNER> bool choose_kernels(tlrs_device *device, tlrs_schedule *schedule) {
    constexpr size_t bytes = 2 * sizeof(stage<TERMS, INNER>);
    if (bytes > tlrs_gpu_of(device)->shared_bytes) return false;
    for (auto kernel : KERNELS<TERMS, INNER>)
        tlrs_cuda_ok(device, cudaFuncSetAttribute(
                                 kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
    schedule->run_wave = run_wave<TERMS, INNER>;
    return true;
}

} // namespace

tlrs_status tlrs_wide_make(tlrs_pool *pool, const tlrs_product *product, int terms,
                           tlrs_error *err) {
    const tlrs_packed *packed = product->packed;
    tlrs_schedule *schedule = tlrs_schedule_of(product);
    workspace *space;
    int64_t arena_rows = 0, strips = 0;
    TLRS_ALLOC(pool, space, 1, err);
    schedule->state = space;
    for (int side = 0; side < 2; side++) {
        TLRS_TRY(place_rows(pool, product, side, space, &arena_rows, err));
        for (int step = 0; step < STEP_COUNT; step++)
            TLRS_TRY(list_tiles(pool, product, side, step, space, err));
        schedule->norm_rows[side] = norm_row(schedule, side, EXPAND_BASIS, schedule->waves.count);
        TLRS_DEVICE_ALLOC(pool, packed->device, schedule->norms[side],
                          schedule->norm_rows[side] * product->width, err);
        strips = tlrs_max(strips, packed->first_strip[side][packed->slice_count]);
    }
    const int64_t pitch = space->base.pitch = (int)tlrs_round_up(product->width, TLRS_WIDE_COLUMNS);
    TLRS_DEVICE_ALLOC(pool, packed->device, space->base.arena, arena_rows * terms * pitch, err);
    TLRS_DEVICE_ALLOC(pool, packed->device, space->base.energy, strips * pitch, err);
    TLRS_DEVICE_ALLOC(pool, packed->device, space->base.unscale, packed->slice_count * pitch, err);
    if (terms == 1)
        choose_kernels<1, 32>(packed->device, schedule);
    else if (!choose_kernels<2, 32>(packed->device, schedule))
        choose_kernels<2, 16>(packed->device, schedule);
    return TLRS_OK;
}
