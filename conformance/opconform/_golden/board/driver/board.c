/* Walks manifest.txt. A case's .in file holds the memory of each of its calls: tensors, gaps and
 * guards. Each is loaded, given to board_kernel(), and added to the case's .out file as it then is.
 */
#include "board.h"

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef BOARD_MEMORY_BYTES
#define BOARD_MEMORY_BYTES (1UL << 20)
#endif
#ifndef BOARD_TEXT_BYTES
#define BOARD_TEXT_BYTES 8192
#endif
#define ALIGNMENT 64
#define PATH_BYTES 1024
#define STAMP_BYTES 64 /* each image starts with a line that tells its export */

typedef struct {
  const char* file; /* without its ending */
  unsigned long bytes, calls;
  int fits; /* in the limits above */
  BoardCall call;
} Case;

typedef enum { FOUND, FINISHED, DAMAGED } Reading;

static unsigned char unaligned[BOARD_MEMORY_BYTES + ALIGNMENT];
static char text[BOARD_TEXT_BYTES];
static Case current;

static unsigned char* memory(void) {
  return unaligned + (ALIGNMENT - (uintptr_t)unaligned % ALIGNMENT) % ALIGNMENT;
}

int board_is(const BoardCall* call, const char* op, const char* dtype) {
  int same = strcmp(call->op, op) == 0;
  for (int i = 0; dtype && i < call->input_count; i++) {
    same = same && (!call->inputs[i].data || strcmp(call->inputs[i].dtype, dtype) == 0);
  }
  for (int i = 0; dtype && i < call->output_count; i++) {
    same = same && strcmp(call->outputs[i].dtype, dtype) == 0;
  }
  return same;
}

ptrdiff_t board_offset(const BoardTensor* tensor, size_t i) {
  ptrdiff_t offset = 0;
  for (int axis = tensor->rank - 1; axis >= 0 && i > 0; axis--) {
    offset += (ptrdiff_t)(i % (size_t)tensor->shape[axis]) * tensor->strides[axis];
    i /= (size_t)tensor->shape[axis];
  }
  return offset;
}

const char* board_text(const BoardCall* call, const char* name) {
  for (int i = 0; i < call->attribute_count; i++) {
    if (strcmp(call->attributes[i].name, name) == 0) return call->attributes[i].text;
  }
  return NULL;
}

double board_number(const BoardCall* call, const char* name, int i) {
  const char* rest = board_text(call, name);
  for (; rest && i >= 0; i--) {
    char* end;
    double number = strtod(rest, &end);
    if (end != rest && i == 0) return number;
    rest = end == rest ? NULL : end;
  }
  return (double)NAN;
}

/* Cuts the next word off the front of `rest`. */
static char* word(char** rest) {
  char* start = *rest;
  *rest += strcspn(start, " ");
  if (**rest) *(*rest)++ = '\0';
  return start;
}

static long number(char** rest) { return strtol(word(rest), NULL, 10); }

/* Reads a line into `text`, from `used` on. What does not fit is dropped, and clears `fits`. */
static char* read_line(FILE* manifest, size_t* used, int* fits) {
  const size_t spare = 8; /* so that the word that ends a case always has room */
  if (*used > sizeof text - spare) *used = sizeof text - spare;
  char* line = text + *used;
  int c;
  while ((c = getc(manifest)) != '\n') {
    if (c == EOF) return NULL;
    if (c == '\r') continue;
    if (*used + 1 < sizeof text) {
      text[(*used)++] = (char)c;
    } else {
      *fits = 0;
    }
  }
  text[(*used)++] = '\0';
  if (*used > sizeof text - spare) *fits = 0;
  return line;
}

/* NAME DTYPE FORMAT FIRST_BYTE DENSE RANK SHAPE... STRIDES... */
static int read_tensor(char* rest, BoardTensor* tensor) {
  tensor->name = word(&rest);
  tensor->dtype = word(&rest);
  tensor->format = word(&rest);
  long first = number(&rest);
  tensor->dense = number(&rest) != 0;
  tensor->rank = (int)number(&rest);
  if (first < 0 || (unsigned long)first > current.bytes) return 0;
  if (tensor->rank < 0 || tensor->rank > BOARD_MAX_RANK) return 0;
  tensor->data = first ? memory() + first : NULL;
  tensor->size = first ? 1 : 0;
  for (int axis = 0; axis < tensor->rank; axis++) {
    tensor->shape[axis] = (ptrdiff_t)number(&rest);
    tensor->size *= (size_t)tensor->shape[axis];
  }
  for (int axis = 0; axis < tensor->rank; axis++) tensor->strides[axis] = (ptrdiff_t)number(&rest);
  return 1;
}

static int read_part(const char* kind, char* rest) {
  BoardCall* call = &current.call;
  int is_input = strcmp(kind, "input") == 0, is_output = strcmp(kind, "output") == 0;
  if (!is_input && !is_output && strcmp(kind, "attribute") != 0) return 0;
  int* count = is_input ? &call->input_count : &call->attribute_count;
  if (is_output) count = &call->output_count;
  if (*count == BOARD_MAX_TENSORS) {
    current.fits = 0;
    return 1;
  }
  int i = (*count)++;
  if (is_input || is_output)
    return read_tensor(rest, is_input ? &call->inputs[i] : &call->outputs[i]);
  call->attributes[i].name = word(&rest);
  call->attributes[i].text = rest;
  return 1;
}

/* case FILE BYTES CALLS DENSE DEFAULTS OP ID, then a line for each part, then "end". */
static Reading read_case(FILE* manifest) {
  size_t used = 0;
  memset(&current, 0, sizeof current);
  current.fits = 1;
  char* rest = read_line(manifest, &used, &current.fits);
  if (rest && strcmp(rest, "finished") == 0) return FINISHED;
  if (!rest || strcmp(word(&rest), "case") != 0) return DAMAGED;
  current.file = word(&rest);
  current.bytes = (unsigned long)number(&rest);
  current.calls = (unsigned long)number(&rest);
  current.call.dense = number(&rest) != 0;
  current.call.defaults = number(&rest) != 0;
  current.call.op = word(&rest);
  current.call.id = rest;
  if (current.bytes > BOARD_MEMORY_BYTES) current.fits = 0;
  while ((rest = read_line(manifest, &used, &current.fits)) != NULL) {
    const char* kind = word(&rest);
    if (strcmp(kind, "end") == 0) return FOUND;
    if (current.fits && !read_part(kind, rest)) break;
  }
  return DAMAGED;
}

static const char* path_of(const char* folder, const char* name, const char* ending) {
  static char path[PATH_BYTES];
  snprintf(path, sizeof path, "%s/%s%s", folder, name, ending);
  return path;
}

static int fail(const char* what, const char* path) {
  fprintf(stderr, "board: %s %s\n", what, path);
  return 2;
}

/* The file is closed each time, so that what it holds outlasts a crash or a reset. */
static int save(const char* folder, const char* mode, const void* bytes, size_t size) {
  const char* path = path_of(folder, current.file, ".out");
  FILE* file = fopen(path, mode);
  if (!file) return fail("cannot write", path);
  int whole = fwrite(bytes, 1, size, file) == size;
  return fclose(file) == 0 && whole ? 0 : fail("cannot write", path);
}

static int load(const char* folder, unsigned long call) {
  const char* path = path_of(folder, current.file, ".in");
  FILE* file = fopen(path, "rb");
  if (!file) return fail("cannot read", path);
  int whole = fseek(file, (long)(call * current.bytes), SEEK_SET) == 0 &&
              fread(memory(), 1, current.bytes, file) == current.bytes;
  fclose(file);
  return whole ? 0 : fail("was given only part of", path);
}

/* A result with fewer calls than are due tells compare-data that the kernel did not return. */
static int run_case(const char* folder) {
  char answer[32 + STAMP_BYTES] = "too-large\n", stamp[STAMP_BYTES + 1] = "";
  for (unsigned long call = 0; current.fits; call++) {
    if (call == current.calls) return 0;
    if (load(folder, call) || (call == 0 && save(folder, "wb", "", 0))) return 2;
    memcpy(stamp, memory(), STAMP_BYTES);
    long status = board_kernel(&current.call);
    if (status != 0) {
      snprintf(answer, sizeof answer, "status %ld\n%s", status, stamp);
      break;
    }
    if (save(folder, "ab", memory(), current.bytes)) return 2;
  }
  return save(folder, "wb", answer, strlen(answer));
}

static int has_result(const char* folder) {
  FILE* file = fopen(path_of(folder, current.file, ".out"), "rb");
  if (file) fclose(file);
  return file != NULL;
}

/* Runs the cases that have no result. With `clear`, it removes the results instead. */
static int walk(const char* folder, const char* only, int clear, unsigned long* count) {
  FILE* manifest = fopen(path_of(folder, "manifest", ".txt"), "rb");
  if (!manifest) return fail("cannot read", path_of(folder, "manifest", ".txt"));
  size_t used = 0;
  int fits = 1, status = 0;
  const char* head = read_line(manifest, &used, &fits);
  Reading reading = head && strcmp(head, "opconform-board 2") == 0 ? FOUND : DAMAGED;
  while (status == 0 && reading == FOUND && (reading = read_case(manifest)) == FOUND) {
    if (only && strcmp(only, current.call.id) != 0) continue;
    if (clear) {
      remove(path_of(folder, current.file, ".out"));
    } else if (has_result(folder)) {
      continue;
    } else {
      status = run_case(folder);
    }
    ++*count;
  }
  fclose(manifest);
  if (reading != DAMAGED) return status;
  return fail("finds damage, or another release's format, in", path_of(folder, "manifest", ".txt"));
}

int board_run(const char* folder, const char* only, int resume) {
  const unsigned one = 1;
  unsigned long found = 0, ran = 0;
  if (*(const unsigned char*)&one != 1) return fail("needs a little-endian processor for", folder);
  if (strlen(folder) > PATH_BYTES / 2) return fail("cannot take a path as long as", folder);
  /* An old result must not pass for that of a case which this run never reaches. */
  if (!resume && walk(folder, only, 1, &found)) return 2;
  if (!resume && only && !found) return fail("has no case", only);
  if (walk(folder, only, 0, &ran)) return 2;
  printf("board: ran %lu case%s; next: opconform compare-data\n", ran, ran == 1 ? "" : "s");
  return 0;
}

#ifndef BOARD_NO_MAIN
int main(int argc, char** argv) {
  int resume = argc > 1 && strcmp(argv[1], "--resume") == 0;
  int given = argc - 1 - resume;
  if (given < 1 || given > 2 || argv[1 + resume][0] == '-') {
    return fail("takes", "[--resume] FOLDER [CASE]");
  }
  return board_run(argv[1 + resume], given == 2 ? argv[2 + resume] : NULL, resume);
}
#endif
