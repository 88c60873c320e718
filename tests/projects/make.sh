echo 'int add(int a, int b) { return a - b; }' >calc.c
echo 'int add(int, int); int main(void) { return add(1, 2) != 3; }' >main.c
printf 'check: main\n\t./main\nmain: main.o calc.o\n' >Makefile
printf '%s\n' '*.o' main >.gitignore
