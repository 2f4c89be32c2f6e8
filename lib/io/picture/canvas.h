/* A grey picture in memory, with just enough lettering for axes. */
#ifndef TLRS_IO_PICTURE_CANVAS_H
#define TLRS_IO_PICTURE_CANVAS_H

#include "core/pool.h"

enum { TLRS_BLACK = 0, TLRS_WHITE = 255, TLRS_LETTER_WIDTH = 12, TLRS_LETTER_HEIGHT = 14 };

typedef struct {
    int width, height;
    uint8_t *pixels; /* [height][width], from the top left */
} tlrs_canvas;

/* Whatever falls outside the canvas is dropped. */
void tlrs_canvas_fill(const tlrs_canvas *canvas, int left, int top, int width, int height,
                      uint8_t grey);

/* `anchor` is the share of the text's width that lies left of x. The font has digits, the signs
 * in numbers, brackets, the small letters but j and k, and ",_BH"; the rest shows as spaces. */
void tlrs_canvas_write(const tlrs_canvas *canvas, int x, int top, double anchor, const char *text);

/* Saves it as PNG, which appears under its name only when whole. */
tlrs_status tlrs_canvas_save(const tlrs_canvas *canvas, const char *path, tlrs_error *err);

#endif
