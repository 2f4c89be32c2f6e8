#include "io/picture/canvas.h"

#include "core/numeric.h"
#include "core/scratch.h"
#include "io/output/staged_file.h"

#include <string.h>

#ifdef TLRS_HAVE_LIBPNG
#include <png.h>
#endif

enum { DOT = 2, ROW_LENGTH = 6 };

/* Rows of five dots, from the top. */
static const char *const glyphs[128] = {
    ['0'] = ".###. #...# #..## #.#.# ##..# #...# .###.",
    ['1'] = "..#.. .##.. ..#.. ..#.. ..#.. ..#.. .###.",
    ['2'] = ".###. #...# ....# ...#. ..#.. .#... #####",
    ['3'] = "####. ....# ....# .###. ....# ....# ####.",
    ['4'] = "...#. ..##. .#.#. #..#. ##### ...#. ...#.",
    ['5'] = "##### #.... ####. ....# ....# #...# .###.",
    ['6'] = ".###. #.... #.... ####. #...# #...# .###.",
    ['7'] = "##### ....# ...#. ..#.. ..#.. .#... .#...",
    ['8'] = ".###. #...# #...# .###. #...# #...# .###.",
    ['9'] = ".###. #...# #...# .#### ....# ....# .###.",
    ['-'] = "..... ..... ..... ####. ..... ..... .....",
    ['+'] = "..... ..#.. ..#.. ##### ..#.. ..#.. .....",
    ['.'] = "..... ..... ..... ..... ..... .##.. .##..",
    ['('] = "...#. ..#.. .#... .#... .#... ..#.. ...#.",
    [')'] = ".#... ..#.. ...#. ...#. ...#. ..#.. .#...",
    [','] = "..... ..... ..... ..... ..... .##.. .##.. ..#.. .#...",
    ['_'] = "..... ..... ..... ..... ..... ..... ..... #####",
    ['B'] = "####. #...# #...# ####. #...# #...# ####.",
    ['H'] = "#...# #...# #...# ##### #...# #...# #...#",
    ['a'] = "..... ..... .###. ....# .#### #...# .####",
    ['b'] = "#.... #.... ####. #...# #...# #...# ####.",
    ['c'] = "..... ..... .#### #.... #.... #.... .####",
    ['d'] = "....# ....# .#### #...# #...# #...# .####",
    ['e'] = "..... ..... .###. #...# ##### #.... .####",
    ['f'] = "..##. .#... ####. .#... .#... .#... .#...",
    ['g'] = "..... ..... .#### #...# #...# #...# .#### ....# .###.",
    ['h'] = "#.... #.... ####. #...# #...# #...# #...#",
    ['i'] = "..#.. ..... .##.. ..#.. ..#.. ..#.. .###.",
    ['l'] = ".##.. ..#.. ..#.. ..#.. ..#.. ..#.. .###.",
    ['m'] = "..... ..... ####. #.#.# #.#.# #.#.# #.#.#",
    ['p'] = "..... ..... ####. #...# #...# #...# ####. #.... #....",
    ['n'] = "..... ..... #.##. ##..# #...# #...# #...#",
    ['o'] = "..... ..... .###. #...# #...# #...# .###.",
    ['q'] = "..... ..... .#### #...# #...# #...# .#### ....# ....#",
    ['r'] = "..... ..... #.##. ##..# #.... #.... #....",
    ['s'] = "..... ..... .#### #.... .###. ....# ####.",
    ['t'] = ".#... .#... ####. .#... .#... .#... ..###",
    ['u'] = "..... ..... #...# #...# #...# #..## .##.#",
    ['v'] = "..... ..... #...# #...# #...# .#.#. ..#..",
    ['w'] = "..... ..... #...# #...# #.#.# #.#.# .#.#.",
    ['x'] = "..... ..... #...# .#.#. ..#.. .#.#. #...#",
    ['y'] = "..... ..... #...# #...# #...# #...# .#### ....# .###.",
    ['z'] = "..... ..... ##### ...#. ..#.. .#... #####",
};

void tlrs_canvas_fill(const tlrs_canvas *canvas, int left, int top, int width, int height,
                      uint8_t grey) {
    for (int64_t y = tlrs_max(top, 0); y < tlrs_min(top + height, canvas->height); y++)
        for (int64_t x = tlrs_max(left, 0); x < tlrs_min(left + width, canvas->width); x++)
            canvas->pixels[y * canvas->width + x] = grey;
}

void tlrs_canvas_write(const tlrs_canvas *canvas, int x, int top, double anchor, const char *text) {
    x -= (int)(anchor * ((double)strlen(text) * TLRS_LETTER_WIDTH - DOT));
    for (; *text; text++, x += TLRS_LETTER_WIDTH) {
        const char *glyph = glyphs[*text & 0x7f];
        for (int i = 0; glyph && glyph[i]; i++)
            if (glyph[i] == '#')
                tlrs_canvas_fill(canvas, x + i % ROW_LENGTH * DOT, top + i / ROW_LENGTH * DOT, DOT,
                                 DOT, TLRS_BLACK);
    }
}

tlrs_status tlrs_canvas_save(const tlrs_canvas *canvas, const char *path, tlrs_error *err) {
#ifdef TLRS_HAVE_LIBPNG
    TLRS_SCRATCH(scratch);
    tlrs_staged_file *staged;
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)canvas->width,
                       .height = (png_uint_32)canvas->height,
                       .format = PNG_FORMAT_GRAY};
    TLRS_TRY(tlrs_staged_file_begin(scratch, path, &staged, err));
    if (!png_image_write_to_file(&image, staged->temporary, 0, canvas->pixels, 0, NULL))
        return TLRS_FAIL(err, TLRS_EIO,
                         "%s: cannot be written (%s); check the free space and quota", path,
                         image.message);
    return tlrs_staged_file_commit(staged, err);
#else
    (void)canvas;
    return TLRS_FAIL(err, TLRS_EIO,
                     "%s: this build lacks libpng; install it and build again, or use seis-plot",
                     path);
#endif
}
