# Puts the report's page into the library: page.html, with the style, the scripts and the system's dagre in it.
find_file(TARRY_DAGRE dagre.min.js PATHS /usr/share/nodejs /usr/lib/node_modules /usr/local/lib/node_modules
          PATH_SUFFIXES dagre/dist DOC "dagre's bundle: Debian's node-dagre-layout, or npm's dagre" REQUIRED)

block()
  tarry_read(dagre ${TARRY_DAGRE})
  tarry_read(style page.css)
  tarry_read(scripts model.js drawing.js panels.js main.js)
  tarry_read(template page.html)
  string(REGEX MATCH "(.*)@data@(.*)" matched "${template}")
  string(CONFIGURE "${CMAKE_MATCH_1}" before @ONLY)
  string(CONFIGURE "${CMAKE_MATCH_2}" after @ONLY)
  tarry_embed(tarry_inspect inspect/page/page.h tarry::inspect::kPageBeforeData "${before}")
  tarry_embed(tarry_inspect inspect/page/page.h tarry::inspect::kPageAfterData "${after}")
endblock()
