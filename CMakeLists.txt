cmake_minimum_required(VERSION 3.18...3.31)
project(langsplat_st LANGUAGES CXX)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS langsplat_st/raster/kernels/cpu/*.cpp)

# Each instruction set is a module of its own, chosen at import. Within one module the linker could hand an
# AVX2 copy of some inline function to the code that is meant for older processors.
function(add_kernels name)
  nanobind_add_module(${name} NOMINSIZE NOSTRIP ${sources})
  target_compile_definitions(${name} PRIVATE LS_MODULE=${name})
  # No -ffast-math: the kernels rely on comparisons with NaN being false.
  target_compile_options(${name} PRIVATE -O3 -ffp-contract=fast -fno-math-errno -Wall -Wextra ${ARGN})
  target_link_libraries(${name} PRIVATE Threads::Threads)
  install(TARGETS ${name} LIBRARY DESTINATION langsplat_st/raster)
endfunction()

add_kernels(_cpu)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(_cpu_avx2 -mavx2 -mfma)
endif()

install(DIRECTORY configs data_manifests DESTINATION langsplat_st)
