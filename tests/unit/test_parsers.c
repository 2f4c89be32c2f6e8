/* Seeded properties of our parsers: what is written reads back, and damage does no harm. */
#include "io/segy/traces.h"
#include "io/segy/writer.h"
#include "io/text/grid.h"
#include "io/text/number_list.h"
#include "io/text/table.h"
#include "io/units.h"
#include "support/harness.h"
#include "support/input_files.h"
#include "support/parser_probes.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

enum { ROUNDS = 40, MUTANTS = 1500, LONGEST = 8192 };

static int below(int limit) {
    return (int)((test_random() + 1) / 2 * limit);
}

/* Writes the points as some editor or spreadsheet might. */
static void write_table(const double *xyz, int count, char *text) {
    static const char *const separators[] = {" ", "\t", "   ", ",", ", ", ";", " ; ", "|"};
    static const char *const endings[] = {"\n", "\r\n", "\r", "\n\n", " \r\n"};
    const char *gap = separators[below(8)], *end = endings[below(5)];
    const bool comma = !strchr(gap, ',') && below(2), labels = below(2);
    if (below(2)) text = stpcpy(text, "\357\273\277");
    if (below(2)) text += sprintf(text, "Stations of line 7%s", end);
    if (below(2))
        text +=
            sprintf(text, "%s%sX%sY%sZ%s", labels ? "name" : "", labels ? gap : "", gap, gap, end);
    for (int i = 0; i < 3 * count; i++) {
        if (labels && i % 3 == 0) text += sprintf(text, "R%d%s", i, gap);
        const int length = sprintf(text, below(2) ? "%.2f" : "%.12e", xyz[i]);
        if (comma) *strchr(text, '.') = ',';
        text = stpcpy(text + length, i % 3 == 2 ? end : gap);
    }
}

START_TEST(any_style_of_table_reads_back) {
    for (int round = 0; round < 10 * ROUNDS; round++) {
        const int count = 1 + below(5);
        double xyz[15];
        char text[LONGEST];
        tlrs_stations points;
        for (int i = 0; i < 3 * count; i++) xyz[i] = floor(test_random() * pow(10, below(8))) / 4;
        write_table(xyz, count, text);
        ck_assert_msg(tlrs_points_read(&pool, input_text(text), &points, &err) == TLRS_OK, "%s\n%s",
                      err.text, text);
        ck_assert_int_eq(points.count, count);
        for (int i = 0; i < 3 * count; i++) ck_assert_double_eq(points.xyz[i], xyz[i]);
        tlrs_pool_release(&pool);
    }
}
END_TEST

static const char *const doubtful_tables[][2] = {
    {"1 2O 3\n4 5 6\n", "'2O' on line 1"},
    {"NaN NaN NaN\n4 5 6\n", "'NaN' on line 1"},
    {"1 2\n4 5 6\n", "line 1 has 2 columns"},
    {"1 2 3\n4 5\n", "line 2 has 2 columns"},
    {"1 2 3 4\n", "a header that names them"},
    {"1,250\t0\t920\n", "decimals or thousands"},
    {"1.250;0;920\n", "decimals or thousands"},
    {"1.5;2,5;3\n", "another decimal mark"},
    {"1.250 2,5 3\n", "both decimal points and decimal commas"},
    {"x (ft),y (ft),z (ft)\n1,2,3\n", "unit other than metres"},
    {"x y elevation\n1 2 3\n", "names an elevation"},
    {"1e30 2 3\n", "finite coordinates in metres"},
    {"x,y,z\n#VALUE!,2,3\n4,5,6\n", "'#VALUE!' on line 2"},
    {"x,y\n1,2\n", "lacks x, y or z"},
    {"# positions in km\n1 2 3\n", "another unit than metres"},
    {"x y z\n", "no row of numbers"},
    {"name,x,y,z\nP1,,0,350\nP2,25,0,350\n", "line 2"},
    {"name,x,y,z\nP1,#VALUE!,0,350\nP2,25,0,350\n", "line 2"},
    {"name,x,y,z\nP1,tbd,tbd,tbd\nP2,25,0,350\n", "line 2"},
    {"name;x;y;z\nP1;;;350\nP2;25;0;350\n", "line 2"},
    {"P1 10 abc 350\nP2 25 0 350\n", "line 1"},
    {"P1 10m 0m 350m\nP2 25 0 350\n", "line 1"},
    {"10 0 350 the first target\n25 0 350\n", "line 1"},
    {"P1,10,,\nP2,25,0,350\n", "line 1"},
    {"A,1,2,3\nTotal,1,2,3\n", "summary of the rows"},
    {"# Z units: milliseconds\n1 2 3\n", "another unit than metres"},
    {"xkm,ykm,zkm\n1,2,3\n", "another unit than metres"},
    {"x,y,z,unit\n1,2,3,ft\n", "another unit than metres"},
    {"?,?,350\n25,0,350\n", "line 1"},
    {"~10 ~0 350\n25 0 350\n", "line 1"},
    {"# Units: feet\n1 2 3\n", "another unit than metres"},
    {"% depths are kilometres\n1 2 3\n", "another unit than metres"},
    {"X (ftUS),Y (ftUS),Z (ftUS)\n1,2,3\n", "another unit than metres"},
    {"EastM,NorthM,DepthFt\n1,2,3\n", "another unit than metres"},
    {"x,y,z\nm,m,ms\n1,2,3\n", "another unit than metres"},
    {"x,y,twt (ms)\n1,2,3\n", "not x, y or z"},
    {"x y z (s)\n1 2 3\n", "not x, y or z"},
    {"inline,xline,depth\n1,2,3\n", "not x, y or z"},
    {"# lon lat depth\n1 2 3\n", "not x, y or z"},
    {"depth,Rechts,Hoch\n1,2,3\n", "not x, y or z"},
    {"# z is positive up\n1 2 3\n", "not x, y or z"},
    {"x,y,altitude\n1,2,3\n", "names an elevation"}};

/* Each holds the points (-1, 2, 3) and (4, 5, 6). */
static const char *const sound_tables[] = {
    "-1 2 3 % first target\n4 5 6\n",
    "-1,2,3 ! main, deep target\n4,5,6 % other\n",
    "\342\200\2231 2 3\n4 5 6\n",
    "\2261 2 3\n4 5 6\n",
    "Time lapse survey\nLine 7, 12 km long, z up to 500 m\n2024-01-31\n-1 2 3\n4 5 6\n",
    "3D survey, Ft Worth, US\n-1 2 3\n4 5 6\n",
    "x y z\nm m m\n--- --- ---\n-1 2 3\n4 5 6\n",
    "inline,xline,CDP_X,CDP_Y,depth,time\n7,8,-1,2,3,9\n7,8,4,5,6,9\n",
    "inline (m),crossline (m),depth (m)\n-1,2,3\n4,5,6\n",
    "Exported 2024-01-31 12:00\n-1 2 3\n4 5 6\n",
    "x,y,z,offset (miles),t (ms)\nfloat,float,float\n-1,2,3,0,0\n4,5,6,0,0\n",
    "x,y,z,t\nm,m,m,s\n-,-,-,-\n-1,2,3,0\n4,5,6,0\n",
    "Rechts;Hoch;Tiefe\n-1;2;3\n4;5;6\n"};

START_TEST(titles_remarks_and_dashes_change_no_point) {
    tlrs_stations points;
    ASSERT_OK(tlrs_points_read(&pool, input_text(sound_tables[_i]), &points, &err));
    ck_assert_int_eq(points.count, 2);
    for (int i = 0; i < 6; i++) ck_assert_double_eq(points.xyz[i], i ? i + 1 : -1);
}
END_TEST

START_TEST(a_column_keeps_its_first_value_and_its_unit) {
    static const char *const doubtful[] = {"0.1 s first trace\n0.2\n", "#VALUE!\n0.2\n", "?\n0.2\n",
                                           "time [usec]\n100\n200\n", "omega\n1\n2\n"};
    double *values;
    int64_t count;
    for (size_t i = 0; i < sizeof doubtful / sizeof *doubtful; i++) {
        ck_assert_int_eq(tlrs_column_read(&pool, input_text(doubtful[i]), &values, &count, &err),
                         TLRS_EDATA);
        ck_assert_msg(strstr(err.text, "line 1"), "%s", err.text);
    }
    ASSERT_OK(tlrs_column_read(&pool, input_text("3D picks\ntime (s)\n0.5 % first\n1\n"), &values,
                               &count, &err));
    ck_assert(count == 2 && values[0] == 0.5);
}
END_TEST

START_TEST(units_have_their_sizes) {
    static const struct {
        tlrs_quantity quantity;
        const char *text;
        double size;
    } units[] = {{TLRS_LENGTH, "Kilometres", 1e3},
                 {TLRS_LENGTH, "US survey foot", 0.3048006096},
                 {TLRS_LENGTH, "degrees_east", 0},
                 {TLRS_LENGTH, "ms", 0},
                 {TLRS_LENGTH, "10 m", 0},
                 {TLRS_LENGTH_OR_AREA, "km^2", 1e6},
                 {TLRS_VELOCITY, "km s-1", 1e3},
                 {TLRS_VELOCITY, "m.s**-1", 1},
                 {TLRS_VELOCITY, "ms-1", 1},
                 {TLRS_VELOCITY, "m/ms", 1e3},
                 {TLRS_VELOCITY, "feet per second", 0.3048},
                 {TLRS_VELOCITY, "us/ft", 0},
                 {TLRS_TIME, "\302\265s", 1e-6},
                 {TLRS_FREQUENCY, "1/s", 1},
                 {TLRS_FREQUENCY, "rad/s", 0.1591549431},
                 {TLRS_ANGLE, "radians", 57.29577951}};
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        const double size =
            tlrs_unit_size(units[i].quantity, units[i].text, (int)strlen(units[i].text));
        ck_assert_msg(fabs(size - units[i].size) <= 1e-9 * units[i].size, "%s is %g", units[i].text,
                      size);
    }
}
END_TEST

START_TEST(a_doubtful_table_is_refused_with_its_cause) {
    tlrs_stations points;
    ck_assert_int_eq(tlrs_points_read(&pool, input_text(doubtful_tables[_i][0]), &points, &err),
                     TLRS_EDATA);
    ck_assert_msg(strstr(err.text, doubtful_tables[_i][1]), "%s", err.text);
}
END_TEST

/* Traces of random values, with trace i at x = 10 i. */
static const char *write_tape(bool is_su, int traces, int length, const float *samples) {
    const tlrs_segy_plan plan = {.is_su = is_su, .sample_count = length, .step = 0.002};
    const char *path = input_text("");
    tlrs_segy_writer *writer;
    ASSERT_OK(tlrs_segy_writer_create(&pool, &context, path, &plan, &writer, &err));
    for (int i = 0; i < traces; i++)
        ASSERT_OK(tlrs_segy_writer_append(writer, 0, i, (double[3]){0}, (double[3]){10.0 * i},
                                          samples + i * length, 1, &err));
    ASSERT_OK(tlrs_segy_writer_commit(writer, &err));
    return path;
}

START_TEST(a_tape_of_any_size_is_recognised) {
    for (int round = 0; round < ROUNDS; round++) {
        const int traces = 1 + below(6), length = round % 4 ? 1 + below(900) : 257 * (1 + below(3));
        float *samples = test_alloc(traces * length, sizeof *samples);
        double *found = test_alloc(length, sizeof *found);
        for (int i = 0; i < traces * length; i++) samples[i] = (float)test_random();
        const char *path = write_tape(_i, traces, length, samples);
        tlrs_trace_reader *reader;
        tlrs_trace_header header;
        const int64_t last = traces - 1;
        ASSERT_OK(tlrs_trace_reader_open(&pool, &context, (tlrs_names){1, &path},
                                         &(tlrs_segy_options){0}, NULL, &reader, &err));
        ck_assert_int_eq(tlrs_trace_reader_set(reader)->trace_count, traces);
        ck_assert_int_eq(tlrs_trace_reader_set(reader)->sample_count, length);
        ASSERT_OK(tlrs_trace_reader_read(reader, &last, 1, &header, found, &err));
        ck_assert_double_eq(header.receiver[0], 10.0 * (double)last);
        ck_assert_double_eq(found[length - 1], samples[traces * length - 1]);
        tlrs_pool_release(&pool);
    }
}
END_TEST

START_TEST(ranges_give_their_numbers) {
    for (int round = 0; round < ROUNDS; round++) {
        const int first = below(20), step = 1 + below(5), count = 1 + below(6);
        const int last = first + (count - 1) * step;
        char text[64];
        tlrs_number_list list;
        tlrs_stations stations;
        tlrs_value_list values;
        sprintf(text, "60,%d:%d:%d", first, last + 1 + below(step), step);
        ASSERT_OK(tlrs_number_list_parse(&pool, "--list", text, 61, &list, &err));
        ck_assert(list.count == 1 + count && list.items[0] == 60 && list.items[count] == last);
        sprintf(text, "2.5,%g:%g:%g,-7", -0.1 * first, -0.1 * last, -0.1 * step);
        ASSERT_OK(tlrs_value_list_parse(&pool, "--values", text, &values, &err));
        ck_assert(values.count == 2 + count && values.items[0] == 2.5);
        ck_assert_double_eq_tol(values.items[count], -0.1 * last, 1e-12);
        ck_assert_double_eq(values.items[count + 1], -7);
        sprintf(text, "y=5:4:-1,x=%g:%g:%g", 0.1 * first, 0.1 * last, 0.1 * step);
        ASSERT_OK(tlrs_grid_stations(&pool, "--grid", text, &stations, &err));
        ck_assert_int_eq(stations.count, 2 * count);
        ck_assert_double_eq_tol(stations.xyz[3 * (count - 1)], 0.1 * last, 1e-12);
        ck_assert_double_eq(stations.xyz[3 * count + 1], 4);
    }
}
END_TEST

static size_t make_npy(char *bytes) {
    static const char header[] = "{'descr': '<c8', 'fortran_order': False, 'shape': (2, 3), }\n";
    const int length = sprintf(bytes, "\223NUMPY\1%c%c%c%s", 0, (int)strlen(header), 0, header);
    return (size_t)length + 6 * sizeof(tlrs_c32);
}

/* A zip archive with one stored member. */
static size_t make_npz(char *bytes) {
    const int64_t size = (int64_t)make_npy(bytes + 30), directory = 30 + size, end = directory + 51;
    const int64_t words[][2] = {
        {0, 0x04034b50},
        {directory, 0x02014b50},
        {directory + 16, (int64_t)crc32(0, (unsigned char *)bytes + 30, (uInt)size)},
        {directory + 20, size},
        {directory + 24, size},
        {directory + 28, 5},
        {end + 8, 0x10001},
        {end + 12, 51},
        {end + 16, directory}};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        tlrs_store_integer(bytes + words[i][0], 4, false, words[i][1]);
    stpcpy(bytes + directory + 46, "a.npyPK\5\6");
    return (size_t)end + 22;
}

/* A header, a plain element and a compressed one. */
static size_t make_mat5(bool big_endian, char *bytes) {
    static const char content[] = "the walker never looks inside an element";
    uLongf packed = LONGEST / 2;
    stpcpy(bytes + 126, big_endian ? "MI" : "IM");
    ck_assert_int_eq(
        compress((Bytef *)bytes + 152, &packed, (const Bytef *)content, sizeof content), Z_OK);
    const int64_t words[][2] = {{128, 14}, {132, 8}, {144, 15}, {148, (int64_t)packed}};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        tlrs_store_integer(bytes + words[i][0], 4, big_endian, words[i][1]);
    return 152 + packed;
}

START_TEST(a_mat5_file_with_a_cut_a_flipped_bit_or_a_tail_of_zeros_is_refused) {
    char bytes[LONGEST] = {0};
    const size_t size = make_mat5(_i, bytes);
    ck_assert(probe_parser("mat5", bytes, size));
    ck_assert(!probe_parser("mat5", bytes, size - 1));
    ck_assert(!probe_parser("mat5", bytes, size + 800));
    bytes[size - 1] ^= 1;
    ck_assert(!probe_parser("mat5", bytes, size));
}
END_TEST

static size_t make_tape(bool is_su, char *bytes) {
    FILE *file = fopen(write_tape(is_su, 3, 2, (float[]){1, 2, 3, 4, 5, 6}), "rb");
    ck_assert_ptr_nonnull(file);
    const size_t size = fread(bytes, 1, LONGEST, file);
    fclose(file);
    return size;
}

static const char *const samples[][2] = {{"segy"},
                                         {"segy"},
                                         {"npy"},
                                         {"npz"},
                                         {"mat5"},
                                         {"table", "Title\r\nx;y;z\r\n1,5;2;3\r\n4;5;6e2\r\n"},
                                         {"options", "3,7,20:40:5"},
                                         {"options", "sx=181,gelev=233:f"},
                                         {"options", "0:90:15,5,1:2:1"}};

START_TEST(damage_is_refused_or_harmless) {
    char original[LONGEST] = {0}, mutant[LONGEST];
    const size_t size = _i < 2    ? make_tape(_i, original)
                        : _i == 2 ? make_npy(original)
                        : _i == 3 ? make_npz(original)
                        : _i == 4 ? make_mat5(false, original)
                                  : (size_t)sprintf(original, "%s", samples[_i][1]);
    const int text_header = _i == 0 ? 3200 : 0;
    int accepted = 0;
    ck_assert(probe_parser(samples[_i][0], original, size));
    for (int round = 0; round < MUTANTS; round++) {
        memcpy(mutant, original, size);
        for (int changes = 1 + below(4); changes > 0; changes--)
            mutant[text_header + below((int)size - text_header)] =
                (char)(below(2) ? below(256) : original[below((int)size)]);
        accepted +=
            probe_parser(samples[_i][0], mutant, below(4) ? size : (size_t)below((int)size));
    }
    ck_assert_msg(accepted > 0 && accepted < MUTANTS, "%d mutants were accepted", accepted);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("parsers");
    TCase *tests = test_case(suite, "properties");
    tcase_add_test(tests, any_style_of_table_reads_back);
    tcase_add_loop_test(tests, titles_remarks_and_dashes_change_no_point, 0,
                        sizeof sound_tables / sizeof *sound_tables);
    tcase_add_test(tests, a_column_keeps_its_first_value_and_its_unit);
    tcase_add_test(tests, units_have_their_sizes);
    tcase_add_loop_test(tests, a_doubtful_table_is_refused_with_its_cause, 0,
                        sizeof doubtful_tables / sizeof *doubtful_tables);
    tcase_add_loop_test(tests, a_tape_of_any_size_is_recognised, 0, 2);
    tcase_add_test(tests, ranges_give_their_numbers);
    tcase_add_loop_test(tests, a_mat5_file_with_a_cut_a_flipped_bit_or_a_tail_of_zeros_is_refused,
                        0, 2);
    tcase_add_loop_test(tests, damage_is_refused_or_harmless, 0, sizeof samples / sizeof *samples);
    return suite;
}
