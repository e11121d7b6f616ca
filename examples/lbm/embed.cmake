# Script: writes SYMBOL.c, which defines SYMBOL as the text of the files in INPUTS, joined.
string(REPLACE "|" ";" inputs "${INPUTS}")
foreach(input IN LISTS inputs)
  file(READ "${input}" hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," hex "${hex}")
  string(APPEND bytes "${hex}\n")
endforeach()
file(WRITE ${SYMBOL}.c "const char ${SYMBOL}[] = {\n${bytes}0};\n")
