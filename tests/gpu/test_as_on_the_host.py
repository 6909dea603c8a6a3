"""The tests that take a `device`, again on the GPU."""

from integration.test_arrays import *  # noqa: F403
from integration.test_batches import *  # noqa: F403
from integration.test_buffer import *  # noqa: F403
from integration.test_c_library import test_the_example  # noqa: F401
from integration.test_deferred import *  # noqa: F403
from integration.test_deferred_pillow import (  # noqa: F401
    test_an_everyday_call_needs_no_pixels,
    test_random_chains_of_pillow_calls,
)
from integration.test_deferred_scripts import *  # noqa: F403
from integration.test_deferred_tensors import *  # noqa: F403
from integration.test_doctor import test_a_healthy_daemon  # noqa: F401
from integration.test_documentation import (  # noqa: F401
    reader,
    readers_daemon,
    readers_files,
    test_the_examples_of_a_page,
)
from integration.test_dropin import test_training_gives_the_same_losses  # noqa: F401
from integration.test_dropin_accelerate import (  # noqa: F401
    accelerated,
    test_a_prepared_loader_has_torchs_batches,
    test_accelerate_keeps_the_keywords,
    test_accelerate_resumes_at_any_step,
)
from integration.test_dropin_customs import (  # noqa: F401
    test_hundreds_of_passes_with_no_workers_hold_little,
)
from integration.test_dropin_datasets import test_parts_with_different_transforms  # noqa: F401
from integration.test_dropin_lightning import (  # noqa: F401
    lightning,
    runs,
    test_every_stage_of_lightning_has_torchs_batches,
    test_lightning_resumes_on_the_device,
)
from integration.test_fallback import (  # noqa: F401
    test_python_batches_of_every_kind,
    test_python_batches_that_grow,
)
from integration.test_files import *  # noqa: F403
from integration.test_formats import test_every_kind_whatever_its_name  # noqa: F401
from integration.test_image_options import (  # noqa: F401
    test_grey_of_every_kind,
    test_masks_hold_class_numbers,
    test_orientation_is_applied_before_the_crop_and_only_if_asked,
)
from integration.test_image_twins import (  # noqa: F401
    slow,
    test_a_mask_and_its_image_may_be_one_file,
    test_an_irregular_jpeg_gets_a_twin,
    test_each_way_of_reading_has_its_own_twin,
    test_every_kind_has_pillows_pixels_by_its_twin,
    test_flat_colours_make_a_twin_about_as_small_as_their_png,
    test_images_sent_as_bytes_get_twins,
    test_large_twins_reach_the_device_and_jobs_share_their_making,
    test_members_of_a_shard_get_twins,
    test_public_files_keep_their_pixels_and_verdicts,
    without_twins,
)
from integration.test_install import (  # noqa: F401
    installed_late,
    libraries,
    test_a_loader_without_images_is_torchs,
    test_an_installed_loader_has_torchs_batches,
    test_only_images_move,
    test_timms_loaders,
    test_transformers_trainer,
)
from integration.test_numpy_files import (  # noqa: F401
    either,
    streaming,
    test_a_file_larger_than_memory,
    test_array_shapes,
    test_dtype_converts_the_first_field_as_torch_does,
    test_every_stored_dtype,
    test_features_with_a_hundred_float_labels,
    test_image_arrays,
)
from integration.test_pixels import *  # noqa: F403
from integration.test_preview import test_bench_measures_epochs_and_names_the_limit  # noqa: F401
from integration.test_reconnect import (  # noqa: F401
    service,
    test_batches_from_python_workers_go_on_too,
    test_every_job_goes_on_with_the_same_bytes,
    test_lent_tensors_outlive_their_daemon,
    test_python_batches_outgrow_their_buffers_while_no_daemon_answers,
)
from integration.test_records import (  # noqa: F401
    test_a_batch_of_one_large_block,
    test_a_palette_gives_its_colours_or_its_indices,
    test_blocks_come_after_the_images,
    test_images_of_every_size_and_form_in_one_batch,
    test_neighbours_with_one_file_share_its_decoding,
    test_over_a_thousand_images,
    test_submitted_records_outlive_the_daemon,
    test_the_second_pass_finds_indexes_by_content,
    test_what_cannot_be_made_exactly_is_left_out,
)
from integration.test_samplers import (  # noqa: F401
    test_a_later_batch_may_be_larger_than_any_before,
    test_mixup_and_cutmix,
)
from integration.test_seek_index import (  # noqa: F401
    test_a_file_too_large_to_stage_whole_is_indexed_too,
)
from integration.test_shards import test_a_shuffle_mixes_all_shards  # noqa: F401
from integration.test_sharing import (  # noqa: F401
    test_workers_and_a_gpus_process_keep_to_their_nodes,
)
from integration.test_soak import test_a_short_soak  # noqa: F401
from integration.test_steps import (  # noqa: F401
    test_any_chain,
    test_real_pipelines_stay_on_the_device,
)
from integration.test_transforms import (  # noqa: F401
    test_erasing_with_noise,
    test_every_operation_in_each_dtype_and_layout,
    test_gaussian_blur_is_within_one,
    test_several_stages_and_an_erasure,
    unread,
)
from integration.test_transforms_on_tensors import (  # noqa: F401
    test_steps_on_tensors_give_torchvisions_bytes,
)
