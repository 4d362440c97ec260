use spelter::Fragment;
use spelter_array::DType;
use spelter_array::numpy::Ufunc;

#[test]
fn every_loop_has_a_source() {
    for ufunc in Ufunc::all() {
        for text in DType::ALL.iter().filter_map(|&dtype| ufunc.source(dtype)) {
            let fragment = Fragment::parse(ufunc.name(), &text).unwrap();
            assert_eq!(fragment.signature().len(), ufunc.arity(), "{ufunc:?}");
        }
    }
}
