from tf_memory_console.cli import main

main()
