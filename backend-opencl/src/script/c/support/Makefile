# Builds ./replay. It needs a C99 compiler, the OpenCL headers and an OpenCL loader.
CFLAGS ?= -O1 -Wall -Wextra
# Without its development package, the loader has only its versioned name.
OPENCL ?= $(if $(findstring /,$(shell $(CC) -print-file-name=libOpenCL.so.1)),-l:libOpenCL.so.1,-lOpenCL)
GENERATED = @GENERATED@
OBJECTS = $(patsubst %.c,%.o,$(wildcard support/*.c) $(GENERATED))

replay: $(OBJECTS)
	$(CC) -pthread $(LDFLAGS) -o $@ $(OBJECTS) $(OPENCL) $(LDLIBS)

%.o: %.c objects.h needs.h support/support.h support/judge.h
	$(CC) -std=c99 -pthread $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

# Each of these functions runs once, so optimising them would only slow the build.
launches-%.o: launches-%.c objects.h needs.h support/support.h
	$(CC) -std=c99 $(CPPFLAGS) $(CFLAGS) -O0 -c -o $@ $<

clean:
	rm -f replay $(OBJECTS)

.PHONY: clean
