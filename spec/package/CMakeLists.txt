# A project that finds the installed library, as .ci/package builds it.
cmake_minimum_required(VERSION 3.19)
project(Client C)

foreach(unsuitable 0.999 1 0...<0.1)
  find_package(Moonflow ${unsuitable} QUIET)
  if(Moonflow_FOUND)
    message(FATAL_ERROR "Moonflow ${Moonflow_VERSION} was taken for ${unsuitable}")
  endif()
endforeach()

find_package(Moonflow REQUIRED)
find_package(Moonflow ${Moonflow_VERSION} EXACT REQUIRED)
find_package(Moonflow 0...${Moonflow_VERSION} REQUIRED)
find_package(Moonflow 0.1 REQUIRED)

add_executable(with_shared without_lua.c)
target_link_libraries(with_shared PRIVATE Moonflow::moonflow)

add_executable(with_static without_lua.c)
target_link_libraries(with_static PRIVATE Moonflow::moonflow_static)

find_package(PkgConfig REQUIRED)
pkg_check_modules(LuaJIT REQUIRED IMPORTED_TARGET luajit)
add_executable(with_lua with_lua.c)
target_link_libraries(with_lua PRIVATE Moonflow::moonflow PkgConfig::LuaJIT)
