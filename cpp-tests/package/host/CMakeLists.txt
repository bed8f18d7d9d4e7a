# A user's own NeoGraph, as a subdirectory or installed. It has the real one's targets and layout,
# around the pinned release's prebuilt library, because compiling the real one takes minutes.
cmake_minimum_required(VERSION 3.25)
project(NeoGraph LANGUAGES CXX)

set(library "${PINNED_HOST}/neograph_engine/libneograph_core.so.0")
add_library(neograph_core INTERFACE)
add_library(neograph::core ALIAS neograph_core)
set_target_properties(neograph_core PROPERTIES EXPORT_NAME core)
target_compile_definitions(neograph_core INTERFACE ASIO_STANDALONE ASIO_NO_DEPRECATED)
target_compile_features(neograph_core INTERFACE cxx_std_20)
target_link_libraries(
    neograph_core INTERFACE "$<BUILD_INTERFACE:${library}>"
                            "$<INSTALL_INTERFACE:$<INSTALL_PREFIX>/lib/libneograph_core.so.0>")

foreach(folder IN ITEMS include deps/yyjson deps/asio/include)
    target_include_directories(neograph_core
                               INTERFACE "$<BUILD_INTERFACE:${PINNED_HOST}/source/${folder}>")
    install(DIRECTORY "${PINNED_HOST}/source/${folder}/" DESTINATION include)
endforeach()
install(FILES "${library}" DESTINATION lib)
install(TARGETS neograph_core EXPORT NeoGraph INCLUDES DESTINATION include)
install(EXPORT NeoGraph FILE NeoGraphConfig.cmake NAMESPACE neograph::
        DESTINATION lib/cmake/NeoGraph)
