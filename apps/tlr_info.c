#include "cli/cli.h"
#include "compress/kernel.h"
#include "compress/storage.h"
#include "core/outliers.h"

#include <stdio.h>

typedef struct {
    tlrs_names kernels;
    const char *expand;
    bool verify, slices;
} arguments;

static const cli_option options[] = {
    {NULL, CLI_INPUTS(arguments, kernels, "K.tlr"), .required = true,
     .help = "a kernel, all of its parts, or one part"},
    {"verify", CLI_FLAG(arguments, verify), .help = "read every slice and check its checksum"},
    {"slices", CLI_FLAG(arguments, slices),
     .help = "also list each slice: size, error, tiles and precisions"},
    {"expand", CLI_OUTPUT(arguments, expand, "SLICES.h5"),
     .help = "decompress, in the original order of the stations"},
    {0}};

static void describe(const tlrs_kernel *kernel) {
    const tlrs_survey *survey = &kernel->survey;
    const tlrs_kernel_header *header = &kernel->files[0].header;
    if (kernel->file_count == 1 && header->part_count > 1)
        printf("part         %lld/%lld\n", (long long)header->part_index,
               (long long)header->part_count);
    printf("survey       %d-D, %lld sources x %lld receivers\n", kernel->dimensions,
           (long long)survey->sources.count, (long long)survey->receivers.count);
    printf("sampling     dt %g s, nt %lld, nfft %lld\n", survey->sampling.dt,
           (long long)survey->sampling.nt, (long long)survey->sampling.nfft);
    printf("slices       %lld\n", (long long)survey->bin_count);
    if (survey->bin_count == 0) return;
    printf("band         %.4g to %.4g Hz\n", tlrs_bin_frequency(&survey->sampling, survey->bins[0]),
           tlrs_bin_frequency(&survey->sampling, survey->bins[survey->bin_count - 1]));
    printf("tiles        %lld x %lld, of up to %lld stations\n",
           (long long)header->tiling[TLRS_SOURCES].tile_count,
           (long long)header->tiling[TLRS_RECEIVERS].tile_count,
           (long long)tlrs_largest_tile(header->tiling));
    printf("size         %.4g MB, %.3g times below the dense %.4g MB\n",
           1e-6 * (double)kernel->stored_bytes,
           (double)kernel->dense_bytes / (double)kernel->stored_bytes,
           1e-6 * (double)kernel->dense_bytes);
    printf("error        %.3g in the worst slice, for a tolerance of %g\n", kernel->error,
           kernel->tolerance);
}

static void list_slice(const tlrs_matrix *matrix, double frequency) {
    const tlrs_factors *factors = &matrix->factors;
    const int64_t first_tile = tlrs_tile_panel(matrix->tiling, 0, 0);
    const double bytes = (double)tlrs_factors_bytes(factors);
    long long bases = 0, tiles[3] = {0}, ranks = 0;
    for (int64_t i = 0; i < factors->panel_count; i++) {
        const tlrs_panel *panel = &factors->panels[i];
        if (i < first_tile) bases += panel->kind == TLRS_PANEL_VECTORS;
        if (i >= first_tile) tiles[panel->kind]++;
        if (i >= first_tile && panel->kind == TLRS_PANEL_VECTORS) ranks += tlrs_panel_rank(panel);
    }
    printf("%8.3f %9.2e %9.3f %9.2e %6lld %6lld %8lld %6lld %6.1f", frequency, factors->norm,
           1e-6 * bytes, factors->error, bases, tiles[TLRS_PANEL_ABSENT], tiles[TLRS_PANEL_VECTORS],
           tiles[TLRS_PANEL_DENSE], (double)ranks / (double)tlrs_max(1, tiles[TLRS_PANEL_VECTORS]));
    for (int p = 0; p < TLRS_PRECISION_COUNT; p++)
        printf(" %4.0f%%", 100 * (double)(factors->value_count[p] * tlrs_value_bytes(p)) / bytes);
    putchar('\n');
}

static void print_headings(void) {
    fputs("\n      Hz      norm        MB     error  bases  empty factored  dense   rank", stdout);
    for (int type = 0; type < TLRS_PRECISION_COUNT; type++)
        printf("%6s", tlrs_storage_types[type].name);
    putchar('\n');
}

static tlrs_status read_slices(cli_app *app, const tlrs_kernel *kernel, bool list) {
    if (list) print_headings();
    for (int64_t i = 0; i < kernel->survey.bin_count; i++) {
        tlrs_pool scratch = {0};
        tlrs_matrix matrix;
        const tlrs_status status = tlrs_kernel_load(&scratch, kernel, i, &matrix, &app->error);
        if (status == TLRS_OK && list)
            list_slice(&matrix,
                       tlrs_bin_frequency(&kernel->survey.sampling, kernel->survey.bins[i]));
        TLRS_TRY(tlrs_pool_finish(&scratch, status));
    }
    return TLRS_OK;
}

static tlrs_status run(cli_app *app, const void *parsed) {
    const arguments *args = parsed;
    tlrs_kernel kernel;
    TLRS_TRY(tlrs_kernel_open(&app->pool, args->kernels, !args->expand, &kernel, &app->error));
    tlrs_survey_warn_of_outliers(&app->context, kernel.name, &kernel.survey);
    if (!app->json) describe(&kernel);
    if (args->verify || args->slices)
        TLRS_TRY(read_slices(app, &kernel, args->slices && !app->json));
    if (args->verify && !app->json) puts("checksums    all good");
    if (args->expand)
        TLRS_TRY(tlrs_kernel_expand(&app->context, &kernel, args->expand, &app->error));
    cli_json_integer(app, "dense_bytes", kernel.dense_bytes);
    cli_json_integer(app, "stored_bytes", kernel.stored_bytes);
    cli_json_number(app, "error", kernel.error);
    cli_json_number(app, "tolerance", kernel.tolerance);
    cli_json_integer(app, "dimensions", kernel.dimensions);
    cli_json_integer(app, "sources", kernel.survey.sources.count);
    cli_json_integer(app, "receivers", kernel.survey.receivers.count);
    cli_json_integer(app, "slices", kernel.survey.bin_count);
    cli_json_number(app, "dt", kernel.survey.sampling.dt);
    cli_json_integer(app, "nt", kernel.survey.sampling.nt);
    cli_json_integer(app, "nfft", kernel.survey.sampling.nfft);
    cli_json_bool(app, "verified", args->verify);
    return TLRS_OK;
}

int main(int argc, char **argv) {
    static const cli_program program = {.name = "tlr-info",
                                        .purpose =
                                            "Describe, verify or expand a compressed kernel.",
                                        .options = options,
                                        .serial = true,
                                        .run = run};
    arguments args = {0};
    return cli_main(&program, argc, argv, &args);
}
