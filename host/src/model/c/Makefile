# Builds ./run, an example of a program that has the model in it. It needs a C99 compiler.
CFLAGS ?= -O1 -Wall -Wextra
@LIBRARIES@

run: main.c model.c model.h support.h
	$(CC) -std=c99 $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ main.c model.c $(LIBRARIES) $(LDLIBS)

clean:
	rm -f run

.PHONY: clean
