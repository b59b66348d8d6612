from langsplat_st.cli.main import main

main()
