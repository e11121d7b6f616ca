# The gpuferry command. From the bottom up: each folder uses only those before it.
foreach(layer common topology model profile bench report cmd)
  add_subdirectory(${layer})
endforeach()
