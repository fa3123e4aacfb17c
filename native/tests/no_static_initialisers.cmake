# Code that runs at load time runs on every CPU, so objects built for AVX must have none.
foreach(object IN LISTS OBJECTS)
  execute_process(COMMAND "${NM}" "${object}" OUTPUT_VARIABLE symbols RESULT_VARIABLE failed)
  if(failed)
    message(SEND_ERROR "cannot list the symbols of ${object}")
  elseif(symbols MATCHES "_GLOBAL__sub_I")
    message(SEND_ERROR "${object} has a static initialiser: make the global constexpr or local")
  endif()
endforeach()
